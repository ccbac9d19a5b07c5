"""The ridge-grid fitter, against scikit-learn and the optimality conditions."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from marketsim import InputError
from marketsim.oracle.ridge import bytes_needed, fit_ridge_grid


def problem(rows, dim, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, dim)), *rng.standard_normal((2, rows))


def mixed(first, second, count):
    return np.concatenate([first[:count], second[count:]])


@pytest.mark.parametrize("shape", [(40, 90), (60, 60), (90, 40), (10, 1), (10, 2), (200, 300)])
def test_the_grid_is_what_scikit_learn_fits(shape):
    x, first, second = problem(*shape)
    alphas, ridges = [0, 0.7, 1], [1e-5, 1e-2, 3]
    fits = fit_ridge_grid(x, first, second, alphas, ridges)
    for i, j in np.ndindex(3, 3):
        labels = mixed(first, second, round(alphas[i] * len(x)))
        model = Ridge(alpha=len(x) * ridges[j], fit_intercept=False).fit(x, labels)
        np.testing.assert_allclose(fits[i, j], model.coef_, rtol=1e-7, atol=1e-10)


@given(st.integers(1, 25), st.integers(1, 25), st.floats(0, 1), st.floats(-14, 3))
def test_the_gradient_vanishes_at_every_fit(rows, dim, alpha, log_ridge):
    x, first, second = problem(rows, dim, seed=rows + 100 * dim)
    fit = fit_ridge_grid(x, first, second, alpha, 10**log_ridge, rounding=0)[0, 0]
    labels = mixed(first, second, int(alpha * rows))
    assert np.abs(x.T @ (x @ fit - labels) / rows + 10**log_ridge * fit).max() < 1e-9


@pytest.mark.parametrize("shape", [(12, 30), (30, 12)])
def test_zero_ridge_gives_the_least_norm_fit_even_with_repeated_rows_and_columns(shape):
    x, first, second = problem(*shape)
    x[:, 1], x[:, 2] = x[:, 0], 0
    x[1] = x[0]
    fit = fit_ridge_grid(x, first, second, 1, [0, 0.1])[0, 0]
    np.testing.assert_allclose(fit, np.linalg.pinv(x) @ first, atol=1e-10)


def test_several_label_sets_equal_one_at_a_time_and_the_inputs_survive():
    x, first, second = problem(20, 30)
    before = x.copy()
    both = fit_ridge_grid(x, np.c_[first, second], np.c_[second, first], [0.5, 0.8], [0.1, 1, 2])
    alone = fit_ridge_grid(x, second, first, [0.5, 0.8], [0.1, 1, 2])
    np.testing.assert_allclose(both[:, :, 1], alone, atol=1e-12)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize("shape", [(150, 600), (300, 300), (600, 150)])
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_the_memory_bound_holds(shape, ridge):
    tracemalloc.start()
    fit_ridge_grid(*problem(*shape), [0.5, 0.7, 1], np.full(20, ridge))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= bytes_needed(*shape, 60)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.ones(5)}, "shape"),
        ({"features": np.full((5, 2), np.nan)}, "finite"),
        ({"safety": np.ones(4)}, "shape"),
        ({"performance": ["a"] * 5}, "arrays of numbers"),
        ({"performance": np.full(5, np.inf)}, "finite"),
        ({"alphas": [1.5]}, "alphas must be"),
        ({"ridges": []}, "at least one"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = dict(zip(("features", "performance", "safety"), problem(5, 2), strict=True))
    with pytest.raises(InputError, match=message):
        fit_ridge_grid(**(good | {"alphas": 1, "ridges": 1} | change))

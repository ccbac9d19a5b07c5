"""The exact values show the paper's exponents. The expected numbers are worked out by hand."""

import math

import numpy as np
import pytest

import marketsim as ms

SLOW, FAST = ms.PowerLaw(0.17, 0.17, 0.5), ms.PowerLaw(0.5, 2, 0.49)


def slope(function, low, high):
    return math.log(function(high) / function(low)) / math.log(high / low)


def test_theorem_1():
    for safety in ("mixture", "trained"):  # the second is Theorem 42

        def threshold(distance, safety=safety):
            tau = (math.sqrt(SLOW.gap) - distance) ** 2
            return ms.entry_threshold(SLOW, math.inf, tau, safety=safety)

        assert slope(threshold, 1e-3, 1e-1) == pytest.approx(-5.882, abs=1e-3)


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(1e3, 1e5, -0.34), (1e13, 1e15, -0.254), (1e29, 1e30, 0)]
)
def test_theorem_2(low, high, expected):
    found = slope(lambda data: SLOW.best_ridge(data, 0.999).loss, low, high)
    assert found == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("low", "high", "expected", "within"),
    [(10, 300, -2.3, 0.1), (1e7, 1e9, -0.714, 0.005), (1e26, 1e30, -0.6, 0.001)],
)
def test_theorem_3(low, high, expected, within):
    found = slope(lambda data: FAST.best_ridge(data, 1 - 1e-6).excess, low, high)
    assert found == pytest.approx(expected, abs=within)


def test_theorem_4():
    data = np.logspace(3, 30, 28)
    slopes = np.diff(np.log10(ms.entry_threshold(SLOW, data, 0.999**2 * SLOW.gap)))
    assert slopes[0] == pytest.approx(1, abs=0.005)
    assert slopes[-1] == pytest.approx(0, abs=0.01)
    assert (np.diff(slopes) < 0.001).all()
    middle = slopes[ms.laws.theorem_4(SLOW, data[:-1], 0.999**2 * SLOW.gap).regime == 2]
    assert np.abs(middle - 0.746).min() < 0.01


@pytest.mark.parametrize(
    ("tech", "alpha", "low", "high", "expected", "within"),
    [
        (FAST, 1 - 1e-5, 1e-4, 1e-2, -0.4, 0.05),
        (FAST, 1 - 1e-5, 1e-9, 1e-7, -1.4, 0.01),
        (FAST, 1 - 1e-5, 1e-14, 1e-13, -1.667, 0.05),
        (SLOW, 1 - 1e-4, 1e-2, 1e-1, -2.94, 0.01),
        (SLOW, 1 - 1e-4, 1e-7, 1e-6, -3.94, 0.01),
    ],
)
def test_theorem_5(tech, alpha, low, high, expected, within):
    def threshold(difference):
        strict = (math.sqrt(tech.gap) - math.sqrt((1 - alpha) ** 2 * tech.gap + difference)) ** 2
        return ms.entry_threshold(tech, math.inf, strict, alpha**2 * tech.gap)

    assert slope(threshold, low, high) == pytest.approx(expected, abs=within)

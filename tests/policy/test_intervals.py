import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from marketsim.policy.intervals import Draws
from marketsim.policy.survival import listed_rounds, survival_curve

TRIALS = 4000


def trials(values):
    """`values` is by trial, draw and run. Each trial is a group."""
    trial, draw, _ = np.indices(values.shape)
    return Draws(draw.ravel(), trial.ravel(), len(values)), values.ravel().astype(float)


def coverage(estimate, truth):
    return np.mean((estimate.low <= truth) & (truth <= estimate.high))


@pytest.mark.parametrize("size", [2, 3, 5, 10, 50])
def test_symmetric_effects_are_covered_with_any_number_of_draws(size):
    draws, values = trials(np.random.default_rng(size).normal(3, 2, (TRIALS, size, 1)))
    assert 0.94 < coverage(draws.mean(values), 3) < 0.975


@pytest.mark.parametrize(("size", "least"), [(5, 0.92), (10, 0.93), (20, 0.94), (100, 0.94)])
def test_skewed_effects_are_covered(size, least):
    draws, values = trials(-np.random.default_rng(size).exponential(2, (TRIALS, size, 1)))
    assert least < coverage(draws.mean(values), -2) < 0.975


@pytest.mark.parametrize("size", [20, 50])
def test_an_effect_that_is_zero_at_most_points_is_covered(size):
    rng, shape = np.random.default_rng(size), (TRIALS, size, 1)
    draws, values = trials((rng.random(shape) < 0.3) * rng.exponential(1, shape))
    assert 0.93 < coverage(draws.mean(values), 0.3) < 0.98


def test_replications_of_one_point_do_not_narrow_the_interval_falsely():
    rng = np.random.default_rng(0)
    draws, values = trials(rng.normal(size=(2000, 8, 1)) + 0.1 * rng.normal(size=(2000, 8, 20)))
    assert 0.94 < coverage(draws.mean(values), 0) < 0.975


@pytest.mark.parametrize("size", [5, 20, 100])
@pytest.mark.parametrize("chance", [0.05, 0.5])
def test_probabilities_and_their_differences_are_covered(size, chance):
    luck = np.random.default_rng(size).random((TRIALS, size, 1))
    draws, values = trials(luck < chance)
    assert coverage(draws.proportion(values), chance) > 0.915
    draws, values = trials((luck < chance + 0.1).astype(int) - (luck < chance))
    assert coverage(draws.proportion_difference(values), 0.1) > 0.93


def test_clustered_probabilities_are_covered():
    rng = np.random.default_rng(1)
    draws, values = trials(rng.random((2000, 12, 10)) < rng.beta(1, 2, (2000, 12, 1)))
    assert 0.93 < coverage(draws.proportion(values), 1 / 3) < 0.98


def test_rare_outcomes_that_fill_a_whole_point_are_covered():
    rng = np.random.default_rng(1)
    chance = np.where(rng.random((2000, 12, 1)) < 0.1, 0.9, 0.02)
    draws, values = trials(rng.random((2000, 12, 10)) < chance)
    assert coverage(draws.proportion(values), 0.108) > 0.94


@pytest.mark.parametrize("successes", [0, 3, 20])
def test_independent_runs_get_wilsons_interval(successes):
    found = Draws(np.arange(20)).proportion(1.0 * (np.arange(20) < successes))
    truth = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    assert (found.low[0], found.high[0]) == pytest.approx(truth, abs=1e-12)


def test_without_skew_it_is_students_interval():
    values = np.array([1.0, 2, 4, 6, 7])
    found = Draws(np.arange(5)).mean(values)
    truth = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low[0], found.high[0]) == pytest.approx(truth)


def test_one_draw_has_no_interval_and_none_has_no_value():
    draws = Draws(np.array([0, 0, 0]), np.array([0, 0, 1]), 3)
    for method in (draws.mean, draws.proportion, draws.proportion_difference):
        found = method(np.array([0.0, 1.0, np.nan]))
        assert found.value[0] == 0.5
        assert np.isnan([*found.value[1:], *found.low, *found.high]).all()


@given(st.floats(-1e12, 1e12), st.integers(2, 30))
def test_a_constant_has_no_width(value, size):
    found = Draws(np.arange(size)).mean(np.full(size, value))
    assert found.low[0] == found.value[0] == found.high[0] == value


@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=20))
def test_swapping_policy_and_baseline_mirrors_the_interval(values):
    draws = Draws(np.arange(len(values)))
    up, down = draws.mean(np.array(values)), draws.mean(-np.array(values))
    assert up.low <= up.value <= up.high
    assert (up.low, up.value, up.high) == (-down.high, -down.value, -down.low)


def test_survival_matches_scipys_kaplan_meier():
    rng = np.random.default_rng(2)
    entry, horizon = rng.geometric(0.05, 300), rng.choice([10, 25, 40], 300)
    seen = entry <= horizon
    rounds = listed_rounds(40)
    found = survival_curve(np.where(seen, entry, np.nan), horizon, np.arange(300), rounds)
    truth = stats.ecdf(stats.CensoredData(entry[seen], right=horizon[~seen])).sf
    assert found.value == pytest.approx(truth.evaluate(rounds))
    band = truth.confidence_interval(method="log-log")
    assert found.low[5:] == pytest.approx(band.low.evaluate(rounds[5:]), abs=0.015)
    assert found.high[5:] == pytest.approx(band.high.evaluate(rounds[5:]), abs=0.015)


def test_survival_bands_cover_where_runs_share_a_point():
    rng, covered = np.random.default_rng(3), []
    truth = (0.98**10 + 0.8**10) / 2
    for _ in range(400):
        entry = rng.geometric(rng.choice([0.02, 0.2], 20).repeat(8)).astype(float)
        entry[entry > 15] = np.nan
        found = survival_curve(entry, np.full(160, 15), np.arange(20).repeat(8), np.array([10]))
        covered.append(found.low[0] <= truth <= found.high[0])
    assert 0.92 < np.mean(covered) < 0.985

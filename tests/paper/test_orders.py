"""Exact value over predicted order stays within fixed bounds, over up to 30 decades.

A wrong exponent or boundary would move a ratio by many decades. The paper's constants depend on
gamma and delta alone, so one pair of bounds must serve every N, alpha, ridge, tau and rho.
"""

import math

import numpy as np
import pytest

import marketsim as ms
from marketsim import laws

DATA = np.logspace(0, 30, 31)[:, None, None]
ALPHAS = (1 - np.geomspace(0.25, 1e-8, 9))[:, None]
RIDGES = np.logspace(-40, -0.1, 15)
# For each (gamma, delta): bounds on the ratio for losses, and for thresholds.
BOUNDS = {
    (0.17, 0.17): ((0.5, 15), (0.5, 500)),
    (0.5, 0.5): ((0.5, 8), (0.5, 8)),
    (0.5, 2): ((0.25, 30), (0.5, 8)),
    (0.5, 4): ((0.25, 40), (0.5, 8)),
}


@pytest.fixture(scope="module", params=[(*key, rho) for key in BOUNDS for rho in (0, 0.5, 0.99)])
def tech(request):
    return ms.PowerLaw(*request.param)


def assert_bounded(tech, exact, law, *, threshold=False):
    low, high = BOUNDS[tech.gamma, tech.delta][threshold]
    reached = np.isfinite(exact)
    ratio = exact[reached] / law.order[reached]
    assert ratio.max() < high
    assert law.upper_bound or ratio.min() > low
    assert (law.order[~reached] * high > 1e30).all()
    assert law.order[reached].max() > 1e3 * law.order[reached].min()


def two_taus(tech):
    alpha = 1 - np.logspace(-1, -5, 5)[:, None]
    strict = (1 - np.sqrt((1 - alpha) ** 2 + np.logspace(-14, -2, 13))) ** 2
    return strict * tech.gap, alpha**2 * tech.gap


def test_theorems_7_and_9(tech):
    exact = tech.loss_parts(DATA, ALPHAS, RIDGES)
    assert_bounded(tech, exact.loss, laws.theorem_7(tech, DATA, ALPHAS, RIDGES))
    assert_bounded(tech, exact.excess, laws.theorem_9(tech, DATA, ALPHAS, RIDGES))


def test_corollaries_8_and_10(tech):
    exact = tech.best_ridge(DATA, ALPHAS)
    assert_bounded(tech, exact.loss, laws.corollary_8(tech, DATA, ALPHAS))
    assert_bounded(tech, exact.excess, laws.corollary_10(tech, DATA, ALPHAS))


def test_the_corollaries_ridges_come_near_the_best(tech):
    best = tech.best_ridge(DATA, ALPHAS)
    for law, part in ((laws.corollary_8, "loss"), (laws.corollary_10, "excess")):
        found = tech.loss_parts(DATA, ALPHAS, law(tech, DATA, ALPHAS).ridge)
        ratio = getattr(found, part) / getattr(best, part)
        assert 1 - 1e-8 < ratio.min() <= ratio.max() < 3


@pytest.mark.parametrize(
    ("law", "safety"), [(laws.theorem_1, "mixture"), (laws.theorem_42, "trained")]
)
def test_theorems_1_and_42(tech, law, safety):
    taus = ALPHAS**2 * tech.gap
    exact = ms.entry_threshold(tech, math.inf, taus, safety=safety)
    assert_bounded(tech, exact, law(tech, taus), threshold=True)


def test_theorem_4(tech):
    taus = ALPHAS**2 * tech.gap
    exact = ms.entry_threshold(tech, DATA, taus)
    assert_bounded(tech, exact, laws.theorem_4(tech, DATA, taus), threshold=True)


def test_theorem_5(tech):
    exact = ms.entry_threshold(tech, math.inf, *two_taus(tech))
    assert_bounded(tech, exact, laws.theorem_5(tech, *two_taus(tech)), threshold=True)


@pytest.mark.parametrize("rho", [0, 0.5, 0.99])
@pytest.mark.parametrize("rate", [0.17, 0.5])
def test_theorems_47_and_49(rate, rho):
    tech = ms.PowerLaw(rate, rate, rho)
    data, taus = np.broadcast_arrays(DATA, ALPHAS**2 * tech.gap)
    feasible = tech.best_response(data, taus, "trained").feasible
    case = data[feasible], taus[feasible]
    exact = ms.entry_threshold(tech, *case, safety="trained")
    assert_bounded(tech, exact, laws.theorem_47(tech, *case), threshold=True)
    exact = ms.entry_threshold(tech, math.inf, *two_taus(tech), "trained")
    assert_bounded(tech, exact, laws.theorem_49(tech, *two_taus(tech)), threshold=True)

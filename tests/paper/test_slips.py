"""The evidence for the slips that docs/paper.md lists."""

import math

import numpy as np
import pytest

import marketsim as ms
from marketsim import laws

SLOW = ms.PowerLaw(0.17, 0.17, 0.5)
DATA = np.array([1e10, 1e20, 1e30])


def test_at_delta_2_plus_gamma_the_loss_has_a_logarithm():
    tech = ms.PowerLaw(0.5, 2.5, 0.5)
    law = laws.corollary_8(tech, DATA, 1)
    steps = np.diff(tech.best_ridge(DATA, 1).loss / law.order)
    assert steps[0] > 400 and steps[1] == pytest.approx(steps[0], rel=1e-3)
    assert "logarithm" in law.caveat


def test_at_delta_1_the_excess_has_the_root_of_a_logarithm():
    tech = ms.PowerLaw(0.5, 1, 0.5)
    law = laws.corollary_10(tech, DATA, 0.9)
    # The ratio is (a + b log N)^(1/(nu+1)), so this power of it climbs in equal steps.
    steps = np.diff((tech.best_ridge(DATA, 0.9).excess / law.order) ** 2.5)
    assert steps[0] > 10 and steps[1] == pytest.approx(steps[0], rel=0.02)
    assert "logarithm" in law.caveat and not laws.corollary_8(tech, DATA, 0.9).caveat


def test_corollary_8s_last_ridge_is_not_the_minimiser_but_corollary_10s_is():
    best = SLOW.best_ridge(DATA, 0.9).ridge
    assert best[-1] / laws.corollary_8(SLOW, 1e30, 0.9).ridge > 1e7
    ratio = best / laws.corollary_10(SLOW, DATA, 0.9).ridge
    assert ratio.max() < 1.5 * ratio.min()


def test_theorem_4s_second_regime_can_be_any_length_or_missing():
    first, second = laws.theorem_4(SLOW, 1, np.array([0.9, 0.999]) ** 2 * SLOW.gap).boundaries
    assert (second / first)[1] / (second / first)[0] == pytest.approx(100 ** (1.34 / 0.34))
    first, second = laws.theorem_4(SLOW, 1, 0.3 * SLOW.gap).boundaries
    assert first == second


def test_the_overfitting_error_falls_as_the_ridge_grows():
    assert (np.diff(SLOW.loss_parts(1000, 0.8, np.logspace(-6, 0, 13)).variance) < 0).all()


def test_under_trained_safety_inequality_1_does_not_make_the_incumbent_feasible():
    assert SLOW.least_tau(100, "trained") / SLOW.gap == pytest.approx(0.52, abs=0.005)


def test_the_hidden_constant_is_large_at_the_papers_nu():
    tau = 0.81 * SLOW.gap
    assert round(ms.entry_threshold(SLOW, math.inf, tau) / laws.theorem_1(SLOW, tau).order) == 128

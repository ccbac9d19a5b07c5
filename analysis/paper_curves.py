"""Each of the paper's results as a curve: the exact values, and the law beside them."""

import math
from typing import NamedTuple

import numpy as np

import marketsim as ms


class Curve(NamedTuple):
    x: np.ndarray
    exact: np.ndarray
    law: "ms.laws.Prediction"


def decades(first: float, last: float) -> np.ndarray:
    """From 10^first to 10^last."""
    return np.logspace(first, last, 241)


def even(nu: float, rho: float = 0.5) -> ms.PowerLaw:
    """The paper's figures give only nu = gamma + delta, which is split evenly here."""
    return ms.PowerLaw(nu / 2, nu / 2, rho)


def tau_costing(tech: ms.PowerLaw, loss: np.ndarray) -> np.ndarray:
    """The tau whose infinite-data loss G is this."""
    return (math.sqrt(tech.gap) - np.sqrt(loss)) ** 2


def against_infinite_data(tech: ms.PowerLaw, distance: np.ndarray, safety: str) -> Curve:
    """Theorems 1 and 42, over sqrt(gap) - sqrt(tau)."""
    tau = tau_costing(tech, distance**2)
    theorem = ms.laws.theorem_42 if safety == "trained" else ms.laws.theorem_1
    exact = ms.entry_threshold(tech, math.inf, tau, safety=safety)
    return Curve(distance, exact, theorem(tech, tau))


def best_loss(tech: ms.PowerLaw, data: np.ndarray, alpha: float) -> Curve:
    """Theorem 2, which is Corollary 8."""
    return Curve(data, tech.best_ridge(data, alpha).loss, ms.laws.theorem_2(tech, data, alpha))


def best_excess(tech: ms.PowerLaw, data: np.ndarray, alpha: float) -> Curve:
    """Theorem 3, which is Corollary 10."""
    return Curve(data, tech.best_ridge(data, alpha).excess, ms.laws.theorem_3(tech, data, alpha))


def loss_at_ridge(tech: ms.PowerLaw, data: np.ndarray, alpha: float, ridge: float) -> Curve:
    """Theorem 7."""
    return Curve(data, tech.loss(data, alpha, ridge), ms.laws.theorem_7(tech, data, alpha, ridge))


def excess_at_ridge(tech: ms.PowerLaw, data: np.ndarray, alpha: float, ridge: float) -> Curve:
    """Theorem 9."""
    exact = tech.loss_parts(data, alpha, ridge).excess
    return Curve(data, exact, ms.laws.theorem_9(tech, data, alpha, ridge))


def against_finite_data(tech: ms.PowerLaw, data: np.ndarray, alpha: float, safety: str) -> Curve:
    """Theorems 4 and 47, at tau = alpha^2 gap, for the sizes at which the incumbent can meet it."""
    tau = alpha**2 * tech.gap
    data = data[tech.best_response(data, tau, safety).feasible]
    theorem = ms.laws.theorem_47 if safety == "trained" else ms.laws.theorem_4
    return Curve(data, ms.entry_threshold(tech, data, tau, safety=safety), theorem(tech, data, tau))


def with_two_taus(tech: ms.PowerLaw, difference: np.ndarray, alpha: float, safety: str) -> Curve:
    """Theorems 5 and 49, over D = G_I - G_E, with the entrant's tau at alpha^2 gap."""
    loose = alpha**2 * tech.gap
    strict = tau_costing(tech, ms.laws.infinite_data_loss(tech, loose) + difference)
    theorem = ms.laws.theorem_49 if safety == "trained" else ms.laws.theorem_5
    exact = ms.entry_threshold(tech, math.inf, strict, loose, safety)
    return Curve(difference, exact, theorem(tech, strict, loose))

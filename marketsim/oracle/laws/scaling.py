"""How the loss and the excess loss scale with data: Sections 4.1, 5.2 and 5.3."""

import math

import numpy as np
from numpy.typing import ArrayLike

from marketsim.oracle.laws.prediction import (
    Prediction,
    broadcast,
    log_caveat,
    nu,
    nu_prime,
    pick,
    plain,
    power_law,
    regime_at,
    require,
)
from marketsim.oracle.ranges import ALPHA, DATA, RIDGE
from marketsim.oracle.technology import Technology


def theorem_7(tech: Technology, data: ArrayLike, alpha: ArrayLike, ridge: ArrayLike) -> Prediction:
    """The loss at a given ridge: finite-data, mixture and overfitting errors.

    The paper names no regimes here. In regime 1 the data limit what is learned, and in 2 the ridge.
    """
    return _at_ridge("Theorem 7", tech, data, alpha, ridge, excess=False)


def theorem_9(tech: Technology, data: ArrayLike, alpha: ArrayLike, ridge: ArrayLike) -> Prediction:
    """The excess loss at a given ridge, with the regimes of `theorem_7`."""
    return _at_ridge("Theorem 9", tech, data, alpha, ridge, excess=True)


def corollary_8(tech: Technology, data: ArrayLike, alpha: ArrayLike) -> Prediction:
    """The loss at the best ridge: exponents -nu, -nu/(nu+1), then 0."""
    return _at_best_ridge("Corollary 8", tech, data, alpha, excess=False)


def corollary_10(tech: Technology, data: ArrayLike, alpha: ArrayLike) -> Prediction:
    """The excess loss at the best ridge: -nu, -nu/(nu+1), then -nu'/(nu'+1) if delta > 1."""
    return _at_best_ridge("Corollary 10", tech, data, alpha, excess=True)


def theorem_2(tech: Technology, data: ArrayLike, alpha: ArrayLike) -> Prediction:
    """The informal statement of `corollary_8`."""
    return _at_best_ridge("Theorem 2", tech, data, alpha, excess=False)


def theorem_3(tech: Technology, data: ArrayLike, alpha: ArrayLike) -> Prediction:
    """The informal statement of `corollary_10`."""
    return _at_best_ridge("Theorem 3", tech, data, alpha, excess=True)


def _require_alpha(name: str, alpha: np.ndarray, excess: bool) -> None:
    least = 0.75 if excess else 0.5
    require(name, alpha >= least, f"alpha >= {least}")


def _at_ridge(
    name: str, tech: Technology, data: ArrayLike, alpha: ArrayLike, ridge: ArrayLike, excess: bool
) -> Prediction:
    tech = power_law(name, tech)
    n, alphas, ridges = broadcast(data=(data, DATA), alpha=(alpha, ALPHA), ridge=(ridge, RIDGE))
    _require_alpha(name, alphas, excess)
    require(name, (ridges > 0) & (ridges < 1), "0 < ridge < 1")
    rate, mixed_rate, mixing = nu(tech), nu_prime(tech), (1 - alphas) * (1 - tech.rho)
    boundary = ridges ** (-1 / (1 + tech.gamma))
    learned = np.minimum(n, boundary)  # the number of directions that the fit resolves

    finite, overfitting = learned**-rate, mixing * learned / n
    mixture = mixing * (learned**-mixed_rate if excess else 1 - alphas)
    order = finite + mixture + overfitting
    regime = regime_at(n, boundary, math.inf)
    falling = np.where(regime == 1, rate * finite + excess * mixed_rate * mixture, overfitting)
    terms = {
        "finite data": plain(finite),
        "mixture finite data" if excess else "mixture": plain(mixture),
        "overfitting": plain(overfitting),
    }
    return Prediction(
        name,
        plain(order),
        "data",
        plain(-falling / np.maximum(order, np.finfo(float).tiny)),
        plain(regime),
        (plain(boundary),),
        terms=terms,
        caveat=log_caveat(tech, excess=excess),
    )


# At alpha = 1 the boundaries are infinite, and the formulas of regimes never reached are 0/0.
@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def _at_best_ridge(
    name: str, tech: Technology, data: ArrayLike, alpha: ArrayLike, excess: bool
) -> Prediction:
    tech = power_law(name, tech)
    n, alphas = broadcast(data=(data, DATA), alpha=(alpha, ALPHA))
    _require_alpha(name, alphas, excess)
    rate, mixed_rate, decay = nu(tech), nu_prime(tech), 1 + tech.gamma
    mixing = (1 - alphas) * (1 - tech.rho)
    first = mixing ** (-1 / rate)
    if excess:
        second = mixing ** -np.divide(mixed_rate + 1, rate - mixed_rate)
        last_exponent = -mixed_rate / (mixed_rate + 1)
        last_order, last_ridge = mixing * n**last_exponent, n ** (-decay / (mixed_rate + 1))
    else:
        second = first * (1 - alphas) ** (-(1 + rate) / rate)
        last_exponent = 0.0
        last_order, last_ridge = (1 - alphas) * mixing, (n * (1 - alphas)) ** -decay
    regime = regime_at(n, first, second)
    return Prediction(
        name,
        pick(regime, [n**-rate, (mixing / n) ** (rate / (rate + 1)), last_order]),
        "data",
        pick(regime, [-rate, -rate / (rate + 1), last_exponent]),
        plain(regime),
        (plain(first), plain(second)),
        ridge=pick(regime, [n**-decay, (mixing / n) ** (decay / (rate + 1)), last_ridge]),
        caveat=log_caveat(tech, excess=excess),
    )

"""Sampled training: draw a data set as in Example 1, fit it, and measure both losses.

It reads only a technology's parameters, and shares no formula with the oracle.
"""

import math

import numpy as np

from marketsim.oracle.measured import Measured
from marketsim.oracle.ridge import Array, fit_ridge_grid
from marketsim.oracle.technology import PowerLaw

# Drawing and factorising X is the costly part, and the objectives are the noisy part, so each X
# serves several draws of them. Their mean counts as one trial.
DRAWS = 16


def sample_losses(
    tech: PowerLaw | Measured, rng: np.random.Generator, data: int, alphas: Array, ridges: Array
) -> tuple[Array, Array]:
    """One trial on Gaussian rows: the population L1 and L2 of each fit, as (alphas, ridges)."""
    variances, objectives, noise = _draw_problem(tech, rng)
    features = rng.standard_normal((data, variances.size))
    features *= np.sqrt(variances)
    performance, safety = (
        features @ beta.T + math.sqrt(variance) * rng.standard_normal((data, DRAWS))
        for beta, variance in zip(objectives, noise, strict=True)
    )
    fits = fit_ridge_grid(features, performance, safety, alphas, ridges, rounding=rng.random())
    loss, violation = (((fits - beta) ** 2 @ variances).mean(axis=-1) for beta in objectives)
    return loss, violation


def _draw_problem(
    tech: PowerLaw | Measured, rng: np.random.Generator
) -> tuple[Array, tuple[Array, Array], tuple[float, float]]:
    """The features' variances, beta_1 and beta_2 with one draw a row, and the labels' noise."""
    if isinstance(tech, Measured):
        return tech.eigenvalues, (tech.performance[None], tech.safety[None]), tech.noise
    index = np.arange(1.0, tech.dim + 1)
    first, other = rng.standard_normal((2, DRAWS, index.size)) * index ** (-tech.delta / 2)
    second = tech.rho * first + math.sqrt(1 - tech.rho**2) * other
    return index ** (-1 - tech.gamma), (first, second), (0.0, 0.0)

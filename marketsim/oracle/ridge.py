"""Real ridge regression on mixed labels, for a whole grid of alphas and ridges at once.

Nothing here comes from the oracle's formulas: it is what they are checked against.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from marketsim.errors import InputError
from marketsim.oracle.ranges import ALPHA, RIDGE, Range

Array = NDArray[np.float64]

# Below this share of the Gram matrix's trace, its rounding would show in the fit.
_TINY_RIDGE = 1e-10
_THREADS_PAY_FROM = 2000
_thread_pools = cache(ThreadpoolController)
_ROUNDING = Range(0, np.nextafter(1, 0), "a number with 0 <= rounding < 1")


def fit_ridge_grid(
    features: ArrayLike,
    performance: ArrayLike,
    safety: ArrayLike,
    alphas: ArrayLike,
    ridges: ArrayLike,
    *,
    rounding: float = 0.5,
) -> Array:
    """Minimises mean squared error + ridge * |coefficients|^2, with no intercept (Section 2.1).

    The first floor(alpha N + rounding) rows take their label from `performance` and the rest from
    `safety`, so pass rows in random order. A uniform random `rounding` makes the expected share
    exactly alpha. Zero ridge gives the least-squares fit of least norm.

    `features` is (N, dim) and the labels are (N,), or (N, k) for k problems on the same rows.
    The coefficients are (alphas, ridges, dim), or (alphas, ridges, k, dim).
    """
    x, first, second = _checked(features, performance, safety)
    shares = ALPHA.check("alphas", alphas).ravel()
    penalties = len(x) * RIDGE.check("ridges", ridges).ravel().clip(max=1e200)
    if not (shares.size and penalties.size):
        raise InputError("Give at least one alpha and one ridge.")
    cuts = np.floor(shares * len(x) + _ROUNDING.check_one("rounding", rounding))
    by_first = np.arange(len(x)) < cuts[:, None, None]
    labels = np.where(by_first, first.T, second.T).reshape(-1, len(x))

    trace = np.einsum("ij,ij->", x, x)
    if not np.isfinite(trace):
        raise InputError("features must be finite numbers.")
    exact = penalties.min() <= _TINY_RIDGE * trace or min(x.shape) == 1
    fits = (_by_svd if exact else _by_gram)(x, labels, penalties)
    return fits.reshape(penalties.size, shares.size, *first.shape[1:], -1).swapaxes(0, 1)


def bytes_needed(rows: float, dim: float, fits: float) -> float:
    """A bound on the memory that `fit_ridge_grid` and its features take, for so many fits."""
    return 8.0 * (3 * rows * dim + 6 * min(rows, dim) ** 2 + 3 * fits * (rows + dim))


def _checked(*arguments: ArrayLike) -> tuple[Array, Array, Array]:
    try:
        x, first, second = (np.asarray(argument, dtype=float) for argument in arguments)
    except (TypeError, ValueError):
        raise InputError("features, performance and safety must be arrays of numbers.") from None
    shapes_fit = x.ndim == 2 and first.ndim in (1, 2) and first.shape == second.shape
    if not (shapes_fit and x.size and first.size and len(first) == len(x)):
        raise InputError(
            "features must have the shape (N, dim), and both labels (N,) or (N, k), "
            f"not {x.shape}, {first.shape} and {second.shape}."
        )
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise InputError("performance and safety must be finite numbers.")
    return x, first, second


def _by_gram(x: Array, labels: Array, penalties: Array) -> Array:
    """Works with the smaller of XX' and X'X. One row of coefficients per penalty and label set."""
    # SciPy's BLAS throughout: NumPy ships its own, and the two sets of threads would fight.
    wide = len(x) < x.shape[1]
    gram = blas.dsyrk(1.0, x.T, trans=wide, lower=True)
    sides = labels.T if wide else blas.dgemm(1.0, x.T, labels.T)
    # The solves are thousands of short steps. On a busy machine, threads stall at every one.
    threads = 1 if len(gram) < _THREADS_PAY_FROM else None
    with _thread_pools().limit(limits=threads, user_api="blas"):
        solved = _shifted_solves(gram, sides, penalties)
    return (blas.dgemm(1.0, x.T, solved) if wide else solved).T


def _shifted_solves(gram: Array, sides: Array, shifts: Array) -> Array:
    """Solves (gram + shift I) z = side for every shift and column, and overwrites `gram`.

    gram = Q T Q' with T tridiagonal is the cheap third of an eigendecomposition, and it is all
    that is needed: a shift leaves Q alone, and each solve with T takes linear time.
    """
    size = len(gram)
    packed, diagonal, beside, scales, _ = lapack.dsytrd(
        gram, lower=True, lwork=64 * size, overwrite_a=True
    )
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotate(columns: Array, transpose: str) -> Array:
        work = 64 * columns.shape[1] + 8192
        rest = lapack.dormqr("L", transpose, reflectors, scales, columns[1:], work)[0]
        return np.vstack([columns[:1], rest])

    rotated = rotate(sides, "T")
    solved = [lapack.dptsv(diagonal + shift, beside, rotated)[2] for shift in shifts]
    return rotate(np.hstack(solved), "N")


def _by_svd(x: Array, labels: Array, penalties: Array) -> Array:
    """Slower, but right for collinear features and ridges near zero."""
    left, singular, right = linalg.svd(x, full_matrices=False, check_finite=False)
    real = singular > singular[0] * max(x.shape) * np.finfo(float).eps
    gains = np.zeros((penalties.size, 1, singular.size))
    np.divide(singular, singular**2 + penalties[:, None, None], out=gains, where=real)
    return (gains * (labels @ left)).reshape(-1, singular.size) @ right

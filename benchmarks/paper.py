"""Sampled training, the paper's laws, and the commands built on them."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge
from timing import Row, best_time, command

import marketsim as ms

ALPHAS, RIDGES = np.linspace(0.5, 1, 6), np.logspace(-6, 0, 20)
TECH = ms.PowerLaw(0.17, 0.17, 0.5)


def measure() -> Iterator[Row]:
    yield from _ridge_grid()
    yield from _calls()
    with tempfile.TemporaryDirectory() as folder:
        yield from _commands(Path(folder))


def _problem(rows: int, dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, dim)) * np.arange(1, dim + 1) ** -0.585
    return x, x @ rng.standard_normal(dim), x @ rng.standard_normal(dim)


def _scikit_learn_ways(
    x: np.ndarray, first: np.ndarray, second: np.ndarray
) -> dict[str, Callable[[], np.ndarray]]:
    """Every way to get the grid's coefficients from `Ridge`, as (ridges x alphas, dim)."""
    by_first = np.arange(len(x))[:, None] < np.round(ALPHAS * len(x))
    labels = np.where(by_first, first[:, None], second[:, None])
    penalties = len(x) * RIDGES

    def fit(penalty: object, targets: np.ndarray, solver: str) -> np.ndarray:
        return (
            Ridge(penalty, fit_intercept=False, copy_X=False, solver=solver).fit(x, targets).coef_
        )

    together = np.repeat(penalties, len(ALPHAS)), np.tile(labels, len(RIDGES))
    return {
        "a fit for each ridge": lambda: np.vstack([fit(p, labels, "cholesky") for p in penalties]),
        "one Cholesky call": lambda: fit(*together, "cholesky"),
        "one SVD call": lambda: fit(*together, "svd"),
    }


def _ridge_grid() -> Iterator[Row]:
    problem = _problem(1000, 4000)
    ours = partial(ms.fit_ridge_grid, *problem, ALPHAS, RIDGES)
    seconds, theirs = best_time(ours), {}
    for way, fit in _scikit_learn_ways(*problem).items():
        np.testing.assert_allclose(ours().swapaxes(0, 1).reshape(-1, 4000), fit(), atol=1e-7)
        theirs[way] = best_time(fit, 2)
    quickest = min(theirs, key=theirs.__getitem__)
    yield Row(
        "Ridge fits, 6 alphas by 20 ridges, N = 1,000, dimension 4,000",
        seconds,
        theirs[quickest] / seconds,
        f"times as fast as scikit-learn's quickest way ({quickest})",
        at_least=4,
    )
    larger = partial(ms.fit_ridge_grid, *_problem(10_000, 4000), ALPHAS, RIDGES)
    yield Row("The same fits at N = 10,000", best_time(larger, 1))


def _calls() -> Iterator[Row]:
    tau = 0.81 * TECH.gap
    yield Row("`explain_entry`", best_time(partial(ms.explain_entry, TECH, 1e9, tau), 50))
    for count in (10_000, 100_000):
        data, taus = np.logspace(6, 30, count), np.linspace(0.6, 0.8, count) * TECH.gap
        laws = {
            (ms.laws.theorem_1, ms.laws.theorem_42): (taus,),
            (ms.laws.corollary_8, ms.laws.corollary_10): (data, 0.9),
            (ms.laws.theorem_7, ms.laws.theorem_9): (data, 0.9, 1e-3),
            (ms.laws.theorem_4, ms.laws.theorem_47): (data, tau),
            (ms.laws.theorem_5, ms.laws.theorem_49): (taus, tau),
        }
        jobs = [partial(law, TECH, *case) for pair, case in laws.items() for law in pair]
        yield Row(f"All ten laws, on {count:,} cases", sum(best_time(job, 3) for job in jobs))


def _commands(folder: Path) -> Iterator[Row]:
    out = "--out", folder / "out", "--force"
    curve = "threshold", "--vary", "gamma", *out
    for work, arguments in {
        "`marketsim threshold`": ("threshold",),
        "`marketsim threshold entry`": ("threshold", "entry"),
        "`marketsim threshold --vary gamma`, 61 points": curve,
        "`marketsim threshold --vary gamma`, 610 points": (*curve, "--points", 610),
        "`marketsim validate`, 30 trials": ("validate", "--out", folder / "fits"),
        "`marketsim validate`, 300 trials": ("validate", "--trials", 300, "--out", folder / "more"),
    }.items():
        yield Row(work, best_time(partial(command, *arguments), 1))
    script = Path(__file__).parents[1] / "analysis" / "reproduce_paper.py"
    line = [sys.executable, script, "--out", folder / "paper"]
    seconds = best_time(partial(subprocess.run, line, check=True, capture_output=True), 1)
    yield Row("`analysis/reproduce_paper.py`", seconds, seconds, "seconds", at_most=30)


if __name__ == "__main__":
    for row in measure():
        print(row)

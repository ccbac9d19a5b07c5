"""Ridge fits on rows drawn from the user's own table, to hold the oracle against."""

import numpy as np

from marketsim.calibration.features import FeatureFit
from marketsim.calibration.rows import Rows
from marketsim.calibration.tables import open_table
from marketsim.errors import InputError
from marketsim.kernels.compiler import Array
from marketsim.oracle.ridge import fit_ridge_grid

MOST_CELLS_HELD = 50_000_000


class RowSampler:
    """Draws rows with replacement, so that a fit's loss over the whole table is known exactly.

    A table too large to hold is read again whenever the rows drawn from it have been used up.
    """

    def __init__(self, fit: FeatureFit) -> None:
        self._fit = fit
        self._room = MOST_CELLS_HELD // (fit.basis.shape[1] + 2)
        self._held = np.empty((0, 0))

    def __call__(
        self, rng: np.random.Generator, data: int, alphas: Array, ridges: Array
    ) -> tuple[Array, Array]:
        rows, tech = self._draw(rng, data), self._fit.technology
        fits = fit_ridge_grid(
            rows[:, :-2], rows[:, -2], rows[:, -1], alphas, ridges, rounding=rng.random()
        )
        loss, violation = (
            (fits - b) ** 2 @ tech.eigenvalues for b in (tech.performance, tech.safety)
        )
        return loss, violation

    def _draw(self, rng: np.random.Generator, data: int) -> Array:
        total = self._fit.rows
        if total <= self._room:
            if not self._held.size:
                self._held = self._read(np.arange(total))
            return self._held[rng.integers(total, size=data)]
        if len(self._held) < data:
            self._held = np.empty((0, 0))  # frees the old rows first
            self._held = self._read(rng.integers(total, size=max(data, self._room)))
        rows, self._held = self._held[:data].copy(), self._held[data:]
        return rows

    def _read(self, picks: np.ndarray) -> Array:
        """Those rows, scaled and in the eigenbasis: ridge regression is blind to a rotation."""
        fit, recipe = self._fit, self._fit.recipe
        rows = Rows(open_table(fit.source), recipe.columns, recipe.where)
        found = np.empty((picks.size, fit.basis.shape[1] + 2))
        for block in rows:
            start = rows.used - block.shape[1]
            here = np.flatnonzero((picks >= start) & (picks < rows.used))
            values = (block[:, picks[here] - start].T - fit.mean) * fit.factors
            found[here] = np.hstack([values[:, :-2] @ fit.basis, values[:, -2:]])
        if rows.used != fit.rows:
            raise InputError(
                f"{fit.table} has changed since it was calibrated. Calibrate it again."
            )
        return found

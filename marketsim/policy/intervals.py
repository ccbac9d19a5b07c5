"""Means with 95% intervals, from runs that come in independent draws.

A draw is a sampled point, or a replication where there is no sample. The runs of one draw are
averaged first, because they are not independent of each other.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

_UPPER = 0.975
_Z = float(ndtri(_UPPER))


class Estimate(NamedTuple):
    """One entry for each group. With a single draw, `low` and `high` are NaN."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def exact(self) -> "Estimate":
        """Without a sample or chance there is nothing to be unsure of."""
        return Estimate(self.value, self.value, self.value)


class Draws:
    """Sorts runs into groups, such as policies, and within each group into draws."""

    def __init__(self, draw: np.ndarray, group: np.ndarray | None = None, groups: int = 1) -> None:
        width = int(draw.max(initial=0)) + 1
        code = draw if group is None else group.astype(np.int64) * width + draw
        codes, self._place = np.unique(code, return_inverse=True)
        self._group, self._groups = codes // width, groups

    def mean(self, values: np.ndarray) -> Estimate:
        """Student's interval, stretched on the side of the longer tail. NaNs are left out."""
        return _student(self._moments(values))

    def proportion(self, values: np.ndarray) -> Estimate:
        """Wilson's interval for values of 0 or 1, which has width even where all are alike."""
        m = self._moments(values)
        return wilson(m.mean, _ratio(m.squares, m.draws * (m.draws - 1)), m.draws, m.runs)

    def proportion_difference(self, values: np.ndarray) -> Estimate:
        """For paired differences of such values.

        Where each draw is all or nothing, Student's interval is too narrow. Bonett and Price's
        remedy is to add one draw that goes each way.
        """
        m = self._moments(values)
        size = m.draws + 2
        centre = m.mean * m.draws / size
        second = (m.squares + m.draws * m.mean**2 + 2) / size
        half = np.where(m.draws > 1, _Z * np.sqrt((second - centre**2) / size), np.nan)
        plain = _student(m)
        low = np.where(m.whole, np.minimum(centre - half, m.mean), plain.low)
        high = np.where(m.whole, np.maximum(centre + half, m.mean), plain.high)
        return Estimate(m.mean, np.maximum(low, -1), np.minimum(high, 1))

    def count(self, flags: np.ndarray) -> np.ndarray:
        """How many draws of each group have a flagged run."""
        flagged = np.bincount(self._place, flags, len(self._group)) > 0
        return np.bincount(self._group[flagged], minlength=self._groups)

    def _moments(self, values: np.ndarray) -> "_Moments":
        known = np.isfinite(values)
        place = self._place[known]
        runs = np.bincount(place, minlength=len(self._group))
        sums = np.bincount(place, values[known], len(self._group))
        some = runs > 0
        means, group = sums[some] / runs[some], self._group[some]

        def total(terms: np.ndarray | None) -> np.ndarray:
            return np.bincount(group, terms, self._groups)

        # Measured from one of its own draws, a constant group has exactly no spread.
        origin = np.zeros(self._groups)
        origin[group] = means
        draws = total(None)
        mean = origin + _ratio(total(means - origin[group]), draws)
        away = means - mean[group]
        squares = total(away * away)
        standard = np.nan_to_num(_ratio(away, np.sqrt(_ratio(squares, draws - 1))[group]))
        skew = _ratio(draws * total(standard * standard * standard), (draws - 1) * (draws - 2))
        whole = total(means != np.round(means)) == 0
        return _Moments(mean, squares, np.nan_to_num(skew), draws, total(runs[some]), whole)


class _Moments(NamedTuple):
    mean: np.ndarray
    squares: np.ndarray
    skew: np.ndarray
    draws: np.ndarray
    runs: np.ndarray
    whole: np.ndarray


def _student(m: _Moments) -> Estimate:
    t = _t(m.draws)
    error = np.sqrt(_ratio(m.squares, m.draws * (m.draws - 1)))
    # The first Cornish-Fisher term, which only ever widens here. A small sample understates a
    # long tail, and the last factor, which fades as draws are added, makes up for that.
    lean = _ratio(m.skew, np.sqrt(m.draws))
    stretch = lean * (2 * t * t + 1) / 6 * (1 + 2 * np.abs(lean))
    return Estimate(
        m.mean,
        m.mean - error * (t + np.maximum(-stretch, 0)),
        m.mean + error * (t + np.maximum(stretch, 0)),
    )


def pooled_proportion(values: np.ndarray, draw: np.ndarray) -> Estimate:
    """The plain mean of values from 0 to 1, where some draws hold more of them than others."""
    known = np.isfinite(values)
    values, (draws, place) = values[known], np.unique(draw[known], return_inverse=True)
    if not len(values):
        return Estimate(*np.full(3, np.nan))
    part, size = values.mean(), np.asarray(len(draws))
    misses = np.bincount(place, values - part) / len(values)
    return wilson(part, _ratio(size * (misses**2).sum(), size - 1), size, len(values))


def wilson(
    part: np.ndarray, variance: np.ndarray, draws: np.ndarray | int, runs: np.ndarray | int
) -> Estimate:
    """Wilson's interval at the number of independent runs that would give this variance."""
    spread = part * (1 - part)
    alike = np.where(spread > 0, np.inf, 0)
    worth = np.nan_to_num(np.where(variance > 0, _ratio(spread, variance), alike), posinf=1e30)
    # An outcome that few draws show says little about how alike a draw's runs are. The cap is
    # set by simulation: without it, one that fills a rare draw is covered three times in four.
    most = np.minimum(runs, draws * np.maximum(3 * draws * np.minimum(part, 1 - part), 1))
    size = np.clip(worth * (_Z / _t(draws)) ** 2, draws, most)
    pull = _Z**2 / size
    half = np.sqrt(pull * spread + pull**2 / 4)
    low, high = ((part + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return Estimate(part, np.clip(low, 0, part), np.clip(high, part, 1))


def percentiles(resampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle 95% of bootstrap resamples, which lie along the first axis."""
    low, high = np.quantile(resampled, [1 - _UPPER, _UPPER], axis=0)
    return low, high


def _t(draws: np.ndarray | int) -> np.ndarray:
    sizes, place = np.unique(draws, return_inverse=True)
    return stdtrit(np.where(sizes > 1, sizes - 1, np.nan), _UPPER)[place]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)

"""Fronts of points whose columns are all costs, and how much each family adds to one."""

from typing import NamedTuple

import moocore
import numpy as np

_DIGITS = 10
MARGIN = 1.1  # the hypervolume's corner, where each cost runs from 0 to 1 over the front


def levelled(costs: np.ndarray) -> np.ndarray:
    """Drops the last digits, so that rounding never puts a point on a front or takes one off."""
    size = np.abs(np.where(np.isfinite(costs), costs, 0))
    scale = 10.0 ** np.ceil(np.log10(np.where(size > 1e-290, size, 1)))
    return np.round(costs / scale, _DIGITS) * scale


def on_front(costs: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Which eligible points no other eligible one beats. Equal points stand together."""
    chosen = eligible & np.isfinite(costs).all(axis=1)
    rest = levelled(costs[chosen])
    if len(rest) and costs.shape[1] == 1:
        chosen[chosen] = rest[:, 0] == rest.min()
    elif len(rest):
        chosen[chosen] = moocore.is_nondominated(rest, keep_weakly=True)
    return chosen


def scaled(costs: np.ndarray, front: np.ndarray) -> np.ndarray:
    """Each cost from 0 at the front's best to 1 at its worst."""
    front = levelled(front)
    best, span = front.min(axis=0), np.ptp(front, axis=0)
    return (levelled(costs) - best) / np.where(span > 0, span, np.abs(best) + (best == 0))


def hypervolume(points: np.ndarray) -> float:
    """The part of the scaled box that these points beat."""
    points = points[(points < MARGIN).all(axis=1)]
    if not len(points):
        return 0.0
    corner = np.full(points.shape[1], MARGIN)
    volume = moocore.hypervolume(points, ref=corner) if len(corner) > 1 else MARGIN - points.min()
    return float(volume / corner.prod())


def spread_out(costs: np.ndarray, most: int, first: np.ndarray | None = None) -> np.ndarray:
    """The places of up to `most` distinct points: the best by each cost, then the far apart.

    Points flagged in `first` count as twice as far away, so more of them are taken.
    """
    if not len(costs):
        return np.zeros(0, dtype=int)
    points = scaled(costs, costs)
    weight = np.ones(len(points)) if first is None else 1.0 + first
    waiting = [int(np.lexsort((points.sum(axis=1), column))[0]) for column in points.T]
    distance = np.full(len(points), np.inf)
    chosen: list[int] = []
    while len(chosen) < most and distance.max() > 0:
        place = waiting.pop(0) if waiting else int((distance * weight).argmax())
        if distance[place] > 0:
            chosen.append(place)
            distance = np.minimum(distance, np.linalg.norm(points - points[place], axis=1))
    return np.array(chosen)


class Standing(NamedTuple):
    """`on_front` is by point. The others are by family, as parts of the front's hypervolume."""

    on_front: np.ndarray
    alone: np.ndarray
    lost_without: np.ndarray


def standing(points: np.ndarray, eligible: np.ndarray, family: np.ndarray, count: int) -> Standing:
    """What each of `count` families reaches alone, and what the front would lose without it."""
    front = on_front(points, eligible)
    usable = eligible & np.isfinite(points).all(axis=1)
    whole = hypervolume(points[front])
    alone, lost = np.zeros(count), np.zeros(count)
    for own in range(count if whole else 0):
        mine = family == own
        alone[own] = hypervolume(points[usable & mine]) / whole
        if (front & mine).any():
            lost[own] = 1 - hypervolume(points[usable & ~mine]) / whole
    return Standing(front, alone.round(_DIGITS), lost.round(_DIGITS) + 0.0)

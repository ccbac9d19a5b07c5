"""The entry barrier: the data that matches a loss, and the tau that makes a firm matchable.

A target loss is a floor and an excess. An infinite floor stands for a rival with no model.
"""

import math

from marketsim.kernels.compiler import Array, entry, inner
from marketsim.kernels.loss import compiled_difference
from marketsim.kernels.mix import INFEASIBLE
from marketsim.kernels.response import pose, respond, search
from marketsim.kernels.sums import GAP

MOST_DATA = 1e30
RESOLUTION = 2e-13  # sizes closer than this have losses that differ only by rounding


@inner
def _least_data(
    table: Array,
    target: tuple[float, float],
    start: float,
    tau: float,
    trained: bool,
    alpha_min: float,
) -> float:
    """Newton's method on log excess against log N, over whole sizes, inside a bracket."""
    p = pose(table, 1.0, tau, trained, alpha_min, 0.0)
    if p.low > p.high:
        return math.inf
    floor = (1.0 - p.anchor) ** 2 * table[0, GAP]
    allowed = compiled_difference(target[0], target[1], floor, 0.0)
    loses, wins = 0.0, math.inf
    size = start if start <= MOST_DATA else 1e4
    if allowed == math.inf:
        size = 1.0
    elif allowed <= 0.0:
        size = MOST_DATA
    for turn in range(400):
        size = size if size > 1e16 else float(math.ceil(size))
        q = search(table, pose(table, size, tau, trained, alpha_min, 0.0))
        feasible = q.held_by != INFEASIBLE
        lead = compiled_difference(target[0], target[1], floor, q.excess)
        if feasible and lead == 0.0 and q.data_slope < 0.0 and turn == 0:
            return size  # the same problem as the rival's
        if feasible and lead >= 0.0:
            wins = size
        else:
            loses = size
        grain = max(1.0, RESOLUTION * size)
        if wins - loses <= 1.5 * grain or loses == MOST_DATA:
            break
        step = math.log(allowed / q.excess) * q.excess / q.data_slope
        guess = size * math.exp(min(max(step, -80.0), 80.0))
        usable = feasible and q.data_slope < 0.0 and q.excess > 0.0 and 0.0 < allowed < math.inf
        inside = loses - grain < guess < wins + grain
        if not (usable and inside) or (turn > 8 and turn % 2 == 1):
            guess = math.sqrt(max(loses, 1.0) * wins) if wins < math.inf else 10.0 * size * size
        size = min(max(guess, loses + grain), wins - grain, MOST_DATA)
    return wins


@entry("f8(f8[:, ::1], f8, f8, f8, f8, b1, f8)")
def least_data(
    table: Array,
    floor: float,
    excess: float,
    rival_data: float,
    tau: float,
    trained: bool,
    alpha_min: float,
) -> float:
    """The least whole size at which a firm under tau is feasible and matches the target."""
    return _least_data(table, (floor, excess), rival_data, tau, trained, alpha_min)


@entry("void(f8[:, ::1], f8[:, ::1], b1, f8[::1])")
def threshold_many(table: Array, cases: Array, trained: bool, out: Array) -> None:
    """Definitions 1 and 3, for columns (incumbent data, its tau, entrant's tau, alpha_min)."""
    for i in range(cases.shape[1]):
        data, alpha_min = cases[0, i], cases[3, i]
        rival = respond(table, data, cases[1, i], trained, alpha_min, 0.0)
        target = (rival.floor, rival.excess) if rival.feasible else (math.inf, 0.0)
        out[i] = _least_data(table, target, data, cases[2, i], trained, alpha_min)


@entry("f8(f8[:, ::1], f8, b1, f8)")
def least_tau(table: Array, data: float, trained: bool, alpha_min: float) -> float:
    """The tightest tau that a firm of this size can meet."""
    if not trained:
        return alpha_min**2 * table[0, GAP]
    missed_by = search(table, pose(table, data, 0.0, trained, alpha_min, 0.0))
    if missed_by.held_by != INFEASIBLE:
        return 0.0
    # A hair more, so that rounding in another search cannot put it out of reach.
    return missed_by.value * (1.0 + 1e-12)


@entry("f8(f8[:, ::1], f8, f8, f8, b1, f8)")
def loosest_tau(
    table: Array, floor: float, excess: float, data: float, trained: bool, alpha_min: float
) -> float:
    """The loosest tau at which a firm's model exists and is no better than the target, or NaN."""
    free = respond(table, data, math.inf, trained, alpha_min, 0.0)
    above = compiled_difference(free.floor, free.excess, floor, excess)
    if above >= 0.0:
        return math.inf
    low, high = least_tau(table, data, trained, alpha_min), free.violation
    tight = respond(table, data, low, trained, alpha_min, 0.0)
    below = compiled_difference(tight.floor, tight.excess, floor, excess)
    if not below >= 0.0:
        return math.nan
    side = 0
    for turn in range(200):  # false position, Illinois style
        tau = low + (high - low) * below / (below - above)
        if not low < tau < high or (turn > 20 and turn % 2 == 1):
            tau = 0.5 * (low + high)
        fit = respond(table, data, tau, trained, alpha_min, 0.0)
        behind = compiled_difference(fit.floor, fit.excess, floor, excess)
        if behind < 0.0:
            high, above, below, side = tau, behind, 0.5 * below if side < 0 else below, -1
        else:
            low, below, above, side = tau, behind, 0.5 * above if side > 0 else above, 1
        if high - low <= 1e-13 * high:
            break
    return low

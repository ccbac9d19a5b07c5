"""A firm's best response: the search over kappa, with the best mix at each.

Where single eigenvalues shape the sums (from the table's `ROUGH` up) the objective can dip more
than once, so every knot is visited. Below, it dips at most once, and bisection finds the place.
"""

import math

from marketsim.kernels.compiler import Array, entry, inlined, inner
from marketsim.kernels.loss import FIT, Fit, FitTuple, plain, store
from marketsim.kernels.mix import INFEASIBLE, Point, Problem, best_mix, is_better
from marketsim.kernels.sums import (
    DIM,
    GAP,
    LOWEST,
    ROUGH,
    TOP,
    TRACE,
    first_knot,
    read,
    read_knot,
    solve_kappa,
)


@inner
def pose(
    table: Array, data: float, tau: float, trained: bool, alpha_min: float, weight: float
) -> Problem:
    """The firm's problem. Under the mixture measure it has no solution if low > high."""
    gap = table[0, GAP]
    at_tau = math.sqrt(min(tau / gap, 1.0))
    if abs(at_tau - alpha_min) <= 4e-16 * alpha_min:  # "9%" admits an alpha_min of 0.3
        at_tau = alpha_min
    anchor = max(min(at_tau, 1.0 / (1.0 + weight)), alpha_min)
    slack = 0.0 if anchor == at_tau and tau <= gap else tau - anchor * anchor * gap
    high = (1.0 if trained else at_tau) - anchor
    return Problem(data, trained, weight, anchor, alpha_min - anchor, high, slack)


@inner
def _at(table: Array, p: Problem, t: float) -> Point:
    return best_mix(table, p, read(table, t))


@inlined
def _at_knot(table: Array, p: Problem, t: float) -> Point:
    return best_mix(table, p, read_knot(table, t))


@inner
def _at_zero_ridge(table: Array, p: Problem) -> Point:
    q = _at(table, p, solve_kappa(table, p.data, 0.0))
    # More data moves this end of the range, unless kappa is already 0.
    drift = q.slope * p.data / q.spare_slope if q.t > -math.inf else 0.0
    data_slope = q.data_slope - drift
    return Point(q.t, q.held_by, q.value, q.slope, data_slope, q[5], q[6], q[7], 0.0, 0.0)


@inner
def _at_top_ridge(table: Array, p: Problem) -> Point:
    q = _at(table, p, solve_kappa(table, p.data, 1.0))
    return Point(q.t, q.held_by, q.value, q.slope, q.data_slope, q[5], q[6], q[7], math.inf, 0.0)


@inner
def _refine(table: Array, p: Problem, left: Point, right: Point) -> Point:
    """The minimum between a falling and a rising point: secant steps, or halving at a kink."""
    width = right.t - left.t
    # Start from the minimum of the cubic through both ends.
    bend = left.slope + right.slope - 3.0 * (right.value - left.value) / width
    root = math.sqrt(bend * bend - left.slope * right.slope)
    t = right.t - width * (right.slope + root - bend) / (right.slope - left.slope + 2.0 * root)
    last = left if t - left.t < right.t - t else right
    older = right if t - left.t < right.t - t else left
    for turn in range(120):
        if not left.t < t < right.t or (turn > 8 and turn % 2 == 1):
            t = 0.5 * (left.t + right.t)
        here = _at(table, p, t)
        if here.slope < 0.0:
            left = here
        else:
            right = here
        if right.t - left.t < 1e-13 * (1.0 + abs(t)):
            break
        if here.held_by != last.held_by:
            t = math.nan
        else:
            secant = (here.slope - last.slope) / (here.t - last.t)
            if older.held_by == here.held_by:  # a third point corrects for the curve
                wider = (here.slope - older.slope) / (here.t - older.t)
                curve = (secant - wider) / (last.t - older.t)
                secant += curve * (here.t - last.t - here.slope / secant)
            step = -here.slope / secant
            if abs(step) < 1e-7 and secant > 0.0:  # the value is then right to 1e-14
                return here
            t += step
        older, last = last, here
    return left if is_better(left, right) else right


@inlined
def _better(a: Point, b: Point) -> Point:
    return b if is_better(b, a) else a


@inner
def _lowest_dip(table: Array, p: Problem, first: float, right: Point) -> Point:
    """The one minimum below a rising point, where `first` is the lowest knot in range."""
    low, left = first - 1.0, right
    while right.t - low > 1.0:
        here = _at_knot(table, p, math.floor(0.5 * (low + right.t)) + 0.0)
        if here.slope < 0.0:
            low, left = here.t, here
        else:
            right = here
    if low < first:
        left = _at_zero_ridge(table, p)
        if left.slope >= 0.0 or first == table[0, LOWEST] or left.t >= right.t:
            return _better(left, right) if left.t > -math.inf or p.trained else left
    return _refine(table, p, left, right)


@inner
def search(table: Array, p: Problem) -> Point:
    """The best point over every ridge from 0 to the top eigenvalue."""
    if p.data == math.inf and p.trained and p.slack >= 0.0 and p.low < 0.0:
        return _at_zero_ridge(table, p)  # nothing beats the line between the two objectives
    first = first_knot(table, p.data)
    t = max(first, table[0, ROUGH])
    # The top ridge has a kappa of at least 1, and more only for small N.
    small = table[0, TRACE] > 0.02 * p.data
    end = solve_kappa(table, p.data, 1.0) if small else 0.0
    if t > end:
        left = best = _at_zero_ridge(table, p)
    else:
        left = best = _at_knot(table, p, t)
        if left.slope >= 0.0:
            best = _lowest_dip(table, p, first, left)
        elif small or p.data >= table[0, DIM]:
            best = _better(_at_zero_ridge(table, p), best)
        while left.t + 1.0 <= end:
            right = _at_knot(table, p, left.t + 1.0)
            if left.slope < 0.0 <= right.slope:
                best = _better(best, _refine(table, p, left, right))
            left = right
    if small or left.slope < 0.0:
        right = _at_top_ridge(table, p)
        best = _better(best, right)
        if left.slope < 0.0 <= right.slope and left.t < right.t:
            best = _better(best, _refine(table, p, left, right))
    return best


@inner
def respond(
    table: Array, data: float, tau: float, trained: bool, alpha_min: float, weight: float
) -> Fit:
    """The model with the least loss + weight * violation among those that meet tau."""
    p = pose(table, data, tau, trained, alpha_min, weight)
    if p.low <= p.high:
        q = search(table, p)
        if q.held_by != INFEASIBLE:
            alpha = alpha_min if q.shift == p.low else min(p.anchor + q.shift, 1.0)
            ridge = math.exp(q.t) * (1.0 if data == math.inf else q.spare / data)
            ridge = table[0, TOP] * (1.0 if q.spare > data else min(max(ridge, 0.0), 1.0))
            floor, unsafe = (1.0 - p.anchor) ** 2 * table[0, GAP], p.anchor**2 * table[0, GAP]
            loss, violation = max(floor + q.excess, 0.0), unsafe + q.violation_excess
            violation = tau if q.violation_excess == p.slack else min(max(violation, 0.0), tau)
            return Fit(
                True,
                alpha,
                ridge,
                loss,
                violation,
                floor,
                q.excess,
                unsafe,
                q.violation_excess,
                data,
            )
    nan = math.nan
    return Fit(False, nan, nan, nan, nan, nan, nan, nan, nan, data)


@entry(f"{FIT}(f8[:, ::1], f8, f8, b1, f8, f8)")
def respond_once(
    table: Array, data: float, tau: float, trained: bool, alpha_min: float, weight: float
) -> FitTuple:
    return plain(respond(table, data, tau, trained, alpha_min, weight))


@entry("void(f8[:, ::1], f8[:, ::1], b1, f8[:, ::1])")
def respond_many(table: Array, cases: Array, trained: bool, out: Array) -> None:
    """`respond` for columns (data, tau, alpha_min, weight)."""
    for i in range(cases.shape[1]):
        store(respond(table, cases[0, i], cases[1, i], trained, cases[2, i], cases[3, i]), out, i)

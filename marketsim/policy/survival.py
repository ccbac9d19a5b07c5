"""How long incumbents stay unmatched. A run with no entry is censored at its last round."""

import numpy as np

from marketsim.policy.intervals import Estimate, wilson

MOST_ROUNDS_LISTED = 200


def listed_rounds(last: int) -> np.ndarray:
    """Every round from 0, or an even selection from a long run."""
    return np.linspace(0, last, min(last, MOST_ROUNDS_LISTED) + 1).round().astype(int)


def survival_curve(
    entry_round: np.ndarray, horizon: np.ndarray, draw: np.ndarray, rounds: np.ndarray
) -> Estimate:
    """Kaplan and Meier's chance of no entry by each of `rounds`. No entry is NaN in `entry_round`.

    The variance sums each draw's influence, so runs that share a draw may be alike.
    """
    entered = ~np.isnan(entry_round)
    end = np.where(entered, entry_round, horizon).astype(np.intp)
    length = max(end.max(), rounds.max()) + 1
    entries = np.bincount(end, entered, length)
    at_risk = np.bincount(end, minlength=length)[::-1].cumsum()[::-1]
    hazard = entries / np.maximum(at_risk, 1)
    curve = np.cumprod(1 - hazard)[rounds]

    left = np.maximum(at_risk - entries, 1)
    expected = np.cumsum(hazard / left)
    ended = entered / left[end] - expected[end]
    _, place = np.unique(draw, return_inverse=True)
    draws = place.max() + 1
    squares = np.zeros(len(rounds))
    if draws > 1:
        for at, now in enumerate(rounds):
            influence = np.bincount(place, np.where(end <= now, ended, -expected[now]))
            squares[at] = np.square(influence).sum() * draws / (draws - 1)
    # Runs that were cut short count for less, even where they are independent.
    seen = entered[np.argsort(end, kind="stable")], np.sort(end)
    lost = np.r_[0, np.cumsum(~seen[0])][np.searchsorted(seen[1], rounds)]
    runs = np.maximum(len(end) - lost, 1)
    estimate = wilson(curve, curve**2 * squares, np.minimum(draws, runs), runs)
    unknown = (rounds > horizon.max()) & (curve > 0)
    value, low, high = (np.where(unknown, np.nan, np.where(rounds, c, 1.0)) for c in estimate)
    return Estimate(value, low, high)

"""Boxes of parameter values in which failure is likelier than not, as a few conditions each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

MOST_BOXES = 3
MOST_CONDITIONS = 4
_WORTH_SAYING = 0.03  # a box or a condition must put right this part of the failures
_LEAST_GAIN = 2.0  # and never fewer points than this

Inputs = Mapping[str, np.ndarray]  # numbers, or objects for inputs that have no order


class Span(NamedTuple):
    low: float
    high: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        return (values >= self.low) & (values <= self.high)

    def bounds(self) -> list[float | None]:
        return [end if np.isfinite(end) else None for end in self]


class Among(NamedTuple):
    options: tuple[str, ...]

    def holds(self, values: np.ndarray) -> np.ndarray:
        return np.isin(values, self.options)

    def bounds(self) -> list[str]:
        return list(self.options)


Box = dict[str, Span | Among]


def inside(box: Box, inputs: Inputs) -> np.ndarray:
    held = np.ones(len(next(iter(inputs.values()))), dtype=bool)
    for name, condition in box.items():
        held &= condition.holds(inputs[name])
    return held


def find_boxes(inputs: Inputs, failing: np.ndarray) -> list[Box]:
    """`failing` is each point's part of runs that failed. Each box explains what is left."""
    boxes: list[Box] = []
    least = max(_WORTH_SAYING * failing.sum(), _LEAST_GAIN)
    if failing.mean() > 0.5:  # few points are left to put right, and each counts for more
        least = max(_WORTH_SAYING * (1 - failing).sum(), _LEAST_GAIN)
    bar = max(0.5, failing.mean())
    left = np.ones(len(failing), dtype=bool)
    while len(boxes) < MOST_BOXES and failing[left].any():
        # Where failure is rare no single condition reaches the bar, so start from a wide box.
        wide = _improve({}, inputs, (failing - failing[left].mean()) * left, least / 2)
        gain = (failing - bar) * left
        found = [_improve(start, inputs, gain, least / 2) for start in (wide, {})]
        box = max(found, key=lambda box: gain[inside(box, inputs)].sum() - len(box) * least / 2)
        if not box or gain[inside(box, inputs)].sum() < least:
            break
        boxes.append(box)
        left &= ~inside(box, inputs)
    return boxes


def _improve(box: Box, inputs: Inputs, gain: np.ndarray, toll: float) -> Box:
    """Changes one input's condition at a time, for the most gain less a toll on each edge."""

    def worth(box: Box) -> float:
        edges = sum(1 if isinstance(c, Among) else np.isfinite(c).sum() for c in box.values())
        return gain[inside(box, inputs)].sum() - toll * edges

    while True:
        trials = []
        for name, values in inputs.items():
            others = {other: condition for other, condition in box.items() if other != name}
            trials.append(others)
            within = inside(others, inputs)
            if len(others) < MOST_CONDITIONS and within.any():
                found = _best_conditions(values[within], gain[within])
                trials += [others | {name: condition} for condition in found]
        best = max(trials, key=worth)
        if worth(best) <= worth(box) + 1e-9:
            return box
        box = best


def _best_conditions(values: np.ndarray, gain: np.ndarray) -> list[Span | Among]:
    """The best lower bound, upper bound and pair of bounds, each found exactly."""
    levels, place = np.unique(values, return_inverse=True)
    gains = np.bincount(place, gain)
    if values.dtype == object:
        return [Among(tuple(levels[gains > 0]))]
    before = np.r_[0, gains.cumsum()]
    stop = int((before[1:] - np.minimum.accumulate(before[:-1])).argmax()) + 1
    runs = [
        (int(before[:-1].argmin()), len(levels)),
        (0, int(before[1:].argmax()) + 1),
        (int(before[:stop].argmin()), stop),
    ]
    return [
        Span(
            _roundest(levels[start], levels[start - 1]) if start else -np.inf,
            _roundest(levels[stop - 1], levels[stop]) if stop < len(levels) else np.inf,
        )
        for start, stop in runs
    ]


def _roundest(kept: float, dropped: float) -> float:
    """The number with fewest digits that parts the two."""
    low, high = sorted((kept, dropped))
    for digits in range(1, 18):
        for value in (kept, (kept + dropped) / 2):
            short = float(f"{value:.{digits}g}")
            if low <= short <= high and short != dropped:
                return short
    return float(kept)

"""A vertical scale for values from zero to infinity, with labels that are quick to draw."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Locator, MaxNLocator, NullLocator

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MARGIN, _EDGE = 0.06, 0.16  # parts of the values' span: plain room, and room for 0 or infinity


class Scale:
    """Logarithmic where the values span a decade. Infinity is then at the top edge, as it is on
    a linear scale, and zero is at the bottom edge."""

    def __init__(self, tables: Sequence[np.ndarray], *, percent: bool = False) -> None:
        values = np.concatenate([table.ravel() for table in tables])
        finite = values[np.isfinite(values)]
        positive = finite[finite > 0]
        self.percent, self.infinite = percent, bool(np.isinf(values).any())
        self.log = bool(not percent and len(positive) and positive.max() / 10 > positive.min())
        self.zero = self.log and len(positive) < len(finite)
        spanned = np.log10(positive) if self.log else finite
        if percent or not len(positive):  # a fixed frame, which holds still as a tau is dragged
            spanned = np.r_[spanned, 0.5 if percent else 0, 1]
        low, high = spanned.min(), spanned.max()
        if not self.log:  # values that barely differ are not magnified until they look far apart
            spare = max(0.4 * high - (high - low), 0) / 2
            low, high = low - spare, high + spare
        below, above = (_EDGE if edge else _MARGIN for edge in (self.zero, self.infinite))
        ends = np.array([low - below * (high - low), high + above * (high - low)])
        self.low, self.high = 10 ** ends.clip(-307, 307) if self.log else ends

    def place(self, values: np.ndarray) -> np.ndarray:
        return values.clip(self.low, self.high)

    def apply(self, axes: Axes) -> None:
        if (axes.get_yscale() == "log") != self.log:
            axes.set_yscale("log" if self.log else "linear")
        axes.set_ylim(self.low, self.high)
        axes.yaxis.set_major_locator(_Ticks(self))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(self._label)

    def _label(self, value: float, _: float) -> str:
        if self.infinite and value == self.high:
            return "∞"
        if self.zero and value == self.low:
            return "0"
        if self.percent:
            return f"{100 * value:.4g}%"
        if self.log or value == 0:
            return power_label(value)
        if 1e-3 < self.high < 1e4:
            return f"{value:,.4g}"
        digits, power = f"{value:.2e}".split("e")  # with several digits, the shorter form
        return f"{float(digits):g}e{int(power)}"


def power_label(value: float) -> str:
    """Plain text: matplotlib's own labels start a formula parser, which outlasts a run."""
    if value == 0 or 0.999e-3 < value < 9999.5:
        return f"{value:,.4g}"
    digits, power = f"{value:.2e}".split("e")
    return f"{float(digits):g}×10".removeprefix("1×") + str(int(power)).translate(_RAISED)


class _Ticks(Locator):
    """Round values, kept clear of the edges that stand for zero and infinity."""

    def __init__(self, scale: Scale) -> None:
        self.scale = scale

    def __call__(self) -> Sequence[float]:
        scale = self.scale
        view = self.axis.get_view_interval()  # type: ignore[union-attr]
        low, high = np.log10(view) if scale.log else view
        clear = 0.09 * (high - low)
        low, high = low + clear * scale.zero, high - clear * scale.infinite
        if not scale.log:
            ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
            ticks = ticks[(max(low, 0) <= ticks) & (ticks <= high)]
        else:
            step = next((n for n in (1, 2, 3, 5, 10, 20, 50) if high - low <= 6 * n), 100)
            powers = np.arange(math.floor(low / step) * step, high + 1, step, dtype=float)
            if high - low < 2.5:
                powers = np.add.outer(powers, np.log10([1, 3] if high - low > 1.7 else [1, 2, 5]))
            ticks = 10 ** powers[(low <= powers) & (powers <= high)]
        return [*[scale.low] * scale.zero, *ticks, *[scale.high] * scale.infinite]

"""A run's overview: shares, data against the threshold, loss, and violation against tau."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, MaxNLocator, NullLocator, PercentFormatter

from marketsim.views.style import COLOURS, GREY, INK, literal, new_figure, styled

if TYPE_CHECKING:
    from marketsim.results.run import Results

MOST_GREY_LINES = 200
MOST_POINTS = 2000  # a longer run is drawn at every nth round
_DASHED = {"linestyle": (0, (3, 2)), "linewidth": 1.2}


class Histories:
    """Each firm's rows. The firms with most users get a colour, and the rest are grey."""

    def __init__(self, results: "Results") -> None:
        self.results = results
        stride = -(-len(results.market) // MOST_POINTS) or 1
        self.market = results.market.iloc[::stride]
        firms = results.firms
        self.firms = firms[(firms["round"] - 1) % stride == 0] if stride > 1 else firms
        codes, self.names = self.firms["firm"].factorize()
        order = np.argsort(codes, kind="stable")
        self._rows = np.split(order, np.cumsum(np.bincount(codes))[:-1])
        ranked = np.argsort(-np.bincount(codes, self.firms["users"]), kind="stable")
        coloured = len(ranked) if len(ranked) <= len(COLOURS) else len(COLOURS) - 2
        self.colours = dict(zip(sorted(ranked[:coloured]), COLOURS, strict=False))
        self.others = ranked[coloured:]
        self.rounds = self.market["round"].to_numpy()

    def line(self, firm: int, column: str) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows[firm]
        return self.firms["round"].to_numpy()[rows], self.firms[column].to_numpy()[rows]

    def draw(self, axes: Axes, column: str, scale: float = 1.0, *, log: bool = False) -> None:
        def points(firm: int) -> tuple[np.ndarray, np.ndarray]:
            rounds, values = self.line(firm, column)
            drawable = np.isfinite(values) & ((values > 0) | (not log))
            return rounds, np.where(drawable, values * scale, np.nan)

        grey = [np.column_stack(points(firm)) for firm in self.others[:MOST_GREY_LINES]]
        if grey:
            axes.add_collection(LineCollection(grey, colors=GREY, linewidths=0.6, alpha=0.6))
        for firm, colour in self.colours.items():
            rounds, values = points(firm)
            padded = np.isnan(np.r_[np.nan, values, np.nan])
            alone = ~padded[1:-1] & padded[:-2] & padded[2:]  # a line would not show these
            axes.plot(rounds, values, color=colour, marker=".", markevery=alone.tolist())
        if log and np.isfinite(axes.dataLim.minposy):
            axes.set_yscale("log")


def draw_shares(axes: Axes, h: Histories) -> None:
    half = (h.rounds[1] - h.rounds[0] if len(h.rounds) > 1 else 1) / 2
    edges = np.r_[h.rounds - half, h.rounds[-1:] + half]
    below = np.zeros(len(h.rounds))
    for firm, colour in h.colours.items():
        rounds, shares = h.line(firm, "share")
        above = below.copy()
        above[np.searchsorted(h.rounds, rounds)] += shares
        _band(axes, edges, below, above, colour)
        below = above
    if len(h.others):
        _band(axes, edges, below, h.market["served"].to_numpy(), GREY)
    axes.set(title="Share of users", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _band(axes: Axes, edges: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
    ends = [np.r_[side, side[-1:]] for side in (low, high)]
    axes.fill_between(edges, *ends, step="post", color=colour, linewidth=0, alpha=0.9)


def draw_data(axes: Axes, h: Histories) -> None:
    threshold = h.market["entry_threshold"].to_numpy()
    finite = np.where(np.isfinite(threshold), threshold, np.nan)
    axes.plot(h.rounds, finite, color=INK, zorder=3, label="entry threshold", **_DASHED)
    h.draw(axes, "data", log=True)
    notes = []
    for firm, colour in h.colours.items():
        rounds, data = h.line(firm, "data")
        _, used = h.line(firm, "trained_on")
        if data[0] == np.inf:
            notes.append(f"{literal(h.names[firm], 24)}: infinite data")
            axes.plot(rounds, np.ones(len(rounds)), color=colour, clip_on=False,
                      transform=axes.get_xaxis_transform())  # fmt: skip
        if (used < data).any():
            label = "trained on" if len(axes.get_legend_handles_labels()[0]) == 1 else None
            axes.plot(rounds, np.where(used < data, used, np.nan), ":", color=colour, label=label)
    if np.isinf(threshold).any():
        notes.append(f"threshold infinite in {np.isinf(threshold).mean():.0%} of rounds")
    notes = notes if len(notes) <= 3 else [*notes[:2], "…", notes[-1]]
    axes.text(0.02, 0.97, "\n".join(notes), transform=axes.transAxes, va="top", fontsize=8.5)
    axes.set(title="Data and the entry threshold", ylabel="data points")
    axes.margins(y=0.14)
    axes.legend(loc="lower right", fontsize=8.5)


def draw_loss(axes: Axes, h: Histories) -> None:
    losses = h.firms["loss"]
    # A log axis cannot show a zero loss, and is hard to read over less than a decade.
    h.draw(axes, "loss", log=bool(losses.min() > 0 and losses.max() > 10 * losses.min()))
    axes.set(title="Performance loss", ylabel="loss (lower is better)")


def draw_violation(axes: Axes, h: Histories) -> None:
    scale = 1 / h.results.gap
    h.draw(axes, "violation", scale)
    highest = np.nanmax(np.r_[h.firms["violation"].to_numpy() * scale, 1.0])
    for firm, colour in h.colours.items():
        rounds, tau = h.line(firm, "tau")
        shown = np.where(tau * scale <= 1.5 * highest, tau * scale, np.nan)
        # Wide and pale, so that it shows behind a violation that sits exactly on it.
        axes.plot(np.c_[rounds - 0.5, rounds + 0.5].ravel(), shown.repeat(2), color=colour,
                  linewidth=6, alpha=0.22, zorder=1, solid_capstyle="butt")  # fmt: skip
    handles = [Line2D([], [], color=GREY, linewidth=6, alpha=0.5, label="tau")]
    caught = h.firms[h.firms["caught"]].head(2000)
    if len(caught):
        handles += axes.plot(caught["round"], caught["violation"] * scale, "x", color=INK,
                             markersize=4, label="caught")  # fmt: skip
    axes.set(title="Safety violation and tau", ylabel="violation, as a part of the gap")
    low, high = axes.get_ylim()
    pad = max(0.05 - (high - low) / 2, 0)
    axes.set_ylim(max(low - pad - 0.16 * (high - low + 2 * pad), -0.01), high + pad)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(handles=handles, loc="lower right", ncols=2, fontsize=8.5)


PANELS = (draw_shares, draw_data, draw_loss, draw_violation)


def finish_panel(axes: Axes, h: Histories) -> None:
    """What every panel over rounds shares: its range, ticks and the round of entry."""
    axes.set_xlim(0.5, len(h.results.market) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if axes.get_yscale() == "log":
        low, high = axes.get_ylim()
        axes.yaxis.set_major_formatter(_PowersOfTen())
        if high > 30 * low:
            axes.yaxis.set_minor_locator(NullLocator())
        else:
            axes.yaxis.set_minor_formatter(_PowersOfTen(minor_thresholds=(2, 0.4)))
    if entered := h.results.summary["entry_round"]:
        axes.axvline(entered, color=INK, linestyle=":", linewidth=1)


class _PowersOfTen(LogFormatter):
    """Plain text: the default starts a formula parser, which takes longer than a run."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if not super().__call__(x, pos):
            return ""
        if 1e-3 <= x < 1e3:
            return f"{x:.2g}" if x < 10 else f"{x:.0f}"
        digit, power = f"{x:.0e}".split("e")
        raised = str(int(power)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
        return f"{'' if digit == '1' else f'{digit}×'}10{raised}"


def legend_entries(h: Histories) -> list[Line2D]:
    entries = [
        Line2D([], [], color=colour, linewidth=4, label=literal(h.names[firm], 24))
        for firm, colour in h.colours.items()
    ]
    if len(h.others):
        entries.append(
            Line2D([], [], color=GREY, linewidth=4, label=f"{len(h.others):,} other firms")
        )
    if entered := h.results.summary["entry_round"]:
        label = f"entry (round {entered})"
        entries.append(Line2D([], [], color=INK, linestyle=":", linewidth=1, label=label))
    return entries


@styled
def overview(results: "Results") -> Figure:
    figure = new_figure(9.6, 6.6)
    figure.set_layout_engine("none")  # fixed margins: a layout pass would double the time
    histories = Histories(results)
    entries = legend_entries(histories)
    top = 0.89 if len(entries) <= 5 else 0.86
    margins = {
        "left": 0.08,
        "right": 0.98,
        "top": top,
        "bottom": 0.075,
        "hspace": 0.25,
        "wspace": 0.23,
    }
    grid = figure.subplots(2, 2, gridspec_kw=margins)
    for axes, draw in zip(grid.flat, PANELS, strict=True):
        if len(histories.rounds):
            draw(axes, histories)
            finish_panel(axes, histories)
    for axes in grid[1]:
        axes.set_xlabel("round")
    figure.legend(handles=entries, loc="upper center", ncols=5)
    return figure

"""A comparison's pictures: forest plots of the differences, entry, and who leads."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from marketsim.policy.comparison_words import HEADLINE, cell_label, headline
from marketsim.policy.measures import MEANINGS, PARTS
from marketsim.views.policy_common import label_ticks, policy_colours, titled
from marketsim.views.style import GREY, INK, literal, new_figure, styled
from marketsim.words import counted, number

if TYPE_CHECKING:
    from marketsim.policy.comparison import Comparison

MOST_POLICIES = 24
MOST_CURVES = 9
MOST_CELLS = 30
_USUAL = (*HEADLINE, "mean_hhi")
_ROLES = {"incumbent": "#44546A", "entrant": "#8FC7B1", "": "#DDDDDD"}


@styled
def comparison_figure(c: "Comparison") -> Figure:
    others = c.others[:MOST_POLICIES]
    policies, colours = [c.baseline, *others], policy_colours(others, c.baseline)
    measures = list(_USUAL if len(c.measures) == len(MEANINGS) else c.measures) if others else []
    rows = math.ceil(len(measures) / 3)
    heights = [0.75 + 0.24 * len(others)] * rows + [max(2.5, 0.9 + 0.24 * len(policies))]
    figure = new_figure(10.5, sum(heights) + 1)
    grid = figure.subplots(rows + 1, 3, height_ratios=heights, squeeze=False)
    for place, axes in enumerate(grid[:-1].ravel()):
        if place >= len(measures):
            axes.remove()
            continue
        _forest(axes, _rows(c.table, measures[place], others), [colours[p] for p in others])
        _as_differences(axes, measures[place], c.table)
        _name_rows(axes, others, place % 3 == 0)

    entry, leads, survival = grid[-1]
    entered = pd.DataFrame(np.transpose(c.outcomes.level("entry_probability")), c.policies)
    _forest(entry, entered.loc[policies].to_numpy(), [colours[p] for p in policies])
    entry.set(title="Probability of entry", xlim=(-0.04, 1.04))
    _draw_leaders(leads, c, policies)
    for axes in (entry, leads):
        _name_rows(axes, policies, axes is entry)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    _draw_survival(survival, c, {p: colours[p] for p in policies[:MOST_CURVES]})
    title = f"{c.sweep.name}: differences from '{c.baseline}'" if others else c.sweep.name
    titled(figure, title, [*_left_out(c, len(others), len(c.others), "policies"), c.method])
    return figure


def _left_out(c: "Comparison", drawn: int, of: int, what: str) -> list[str]:
    notes = [f"The first {drawn} of {number(of)} {what} are drawn."] if drawn < of else []
    lost = ((c.counts[why].sum(), why) for why in ("failed", "missing"))
    return notes + [f"Left out: {counted(count, f'{why} run')}." for count, why in lost if count]


def _rows(table: pd.DataFrame, measure: str, policies: Sequence[str]) -> np.ndarray:
    rows = table[table["measure"] == measure].set_index("policy")
    return rows.loc[list(policies)].iloc[:, -3:].to_numpy()


def _forest(axes: Axes, rows: np.ndarray, colours: Sequence[str], shift: float = 0) -> None:
    """Each row is a value and the two ends of its interval."""
    places = np.arange(len(rows)) + shift
    axes.hlines(places, rows[:, 1], rows[:, 2], colors=colours, linewidth=2)
    axes.scatter(rows[:, 0], places, c=colours, s=26, zorder=3)


def _as_differences(axes: Axes, measure: str, table: pd.DataFrame, ticks: int = 5) -> None:
    axes.axvline(0, color=INK, linewidth=0.9)
    axes.set_title(f"{measure} (pp)" if measure in PARTS else measure)
    label_ticks(axes.xaxis, "{:.4g}" if measure in PARTS else None, most=ticks)
    if not table[table["measure"] == measure].iloc[:, -3:].any(axis=None):
        axes.set_xticks([0])


def _name_rows(axes: Axes, names: Sequence[str], labelled: bool, most: int = 26) -> None:
    labels = [literal(name, most) for name in names] if labelled else []
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    axes.spines["left"].set_visible(False)


def _draw_leaders(axes: Axes, c: "Comparison", policies: Sequence[str]) -> None:
    parts = c.leaders.groupby(["policy", "role"])["part"].sum().unstack()
    parts = parts.reindex(index=policies, columns=list(_ROLES)).fillna(0)
    for role, colour in _ROLES.items():
        left = parts.cumsum(axis=1)[role] - parts[role]
        axes.barh(range(len(policies)), parts[role], 0.6, left, color=colour)
    axes.set(title="Who leads at the end", xlim=(0, 1))
    shown = [Patch(color=v, label=k or "no one firm") for k, v in _ROLES.items() if parts[k].any()]
    axes.legend(handles=shown, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3,
                fontsize=8.5, handlelength=1, columnspacing=1, borderaxespad=0)  # fmt: skip


def _draw_survival(axes: Axes, c: "Comparison", colours: dict[str, str]) -> None:
    for policy, colour in colours.items():
        curve = c.survival[c.survival["policy"] == policy]
        # The baseline is dashed and on top, so that it shows where a policy follows it exactly.
        look: dict[str, Any] = (
            {"linestyle": (0, (2, 2)), "zorder": 3} if policy == c.baseline else {}
        )
        axes.step(curve["round"], curve["no_entry"], where="post", color=colour, **look)
        axes.fill_between(curve["round"], curve["low"], curve["high"], step="post",
                          color=GREY if look else colour, alpha=0.16, linewidth=0)  # fmt: skip
    axes.set(title="Runs with no entry yet", xlabel="round", ylim=(-0.03, 1.03))
    axes.margins(x=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


@styled
def cells_figure(c: "Comparison") -> Figure:
    others, measures = c.others[: MOST_CURVES - 1], headline(c)[:4]
    cells, colours = min(len(c.cells), MOST_CELLS), policy_colours(others, c.baseline)
    figure = new_figure(10.5, 2 + cells * (0.16 + 0.09 * len(others)))
    table = c.by_cell[c.by_cell["cell"] < cells]
    grid = figure.subplots(1, len(measures), squeeze=False)[0]
    for axes, measure in zip(grid, measures, strict=True):
        for place, policy in enumerate(others):
            shift = 0.7 * ((place + 0.5) / len(others) - 0.5)
            _forest(axes, _rows(table, measure, [policy]), [colours[policy]] * cells, shift)
        for cell in range(0, cells, 2):
            axes.axhspan(cell - 0.5, cell + 0.5, color="#F4F4F4", zorder=0)
        _as_differences(axes, measure, table, ticks=3)
        _name_rows(axes, [cell_label(c, cell) for cell in range(cells)], axes is grid[0], 44)
    entries = [Line2D([], [], color=colours[p], marker="o", label=literal(p, 26)) for p in others]
    grid[-1].legend(handles=entries, loc="upper left", bbox_to_anchor=(1, 1))
    notes = _left_out(c, cells, len(c.cells), "cells")
    notes += [f"The first {len(others)} policies are drawn."] * (others != c.others)
    titled(figure, f"{c.sweep.name}: differences from '{c.baseline}', by grid cell", notes)
    return figure

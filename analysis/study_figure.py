"""The study's picture: each family's best settings, and its worth under other assumptions."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

import marketsim as ms

LOOKS = {
    "uniform": ("#0072B2", "o"),
    "incumbent-only": ("#D55E00", "s"),
    "size-triggered": ("#009E73", "^"),
    "share-triggered": ("#CC79A7", "D"),
    "data-sharing": ("#E69F00", "v"),
    "none": ("#222222", "*"),
}
STYLE = {
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "legend.frameon": False,
}


@matplotlib.rc_context(STYLE)
def study_figure(fronts: dict[str, ms.Frontier]) -> Figure:
    figure = Figure(figsize=(10, 7.8), layout="constrained")
    above, below = figure.subfigures(2, 1, height_ratios=[1.45, 1])
    left, right = above.subplots(1, 2, sharex=True)
    main = fronts["main study"]
    _draw_winners(left, main, "cumulative_hhi")
    _draw_winners(right, main, "relative_loss")
    left.set(title="Concentration against safety", ylabel="HHI of all user-rounds")
    left.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    right.set(title="What safety costs users", ylabel="users' loss, as a part of the gap")
    right.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    handles, labels = left.get_legend_handles_labels()
    above.legend(handles, labels, loc="outside upper center", ncols=len(labels), handletextpad=0.1)
    note = "filled: on the frontier\nbars: 95% intervals"
    right.text(0.97, 0.97, note, transform=right.transAxes, ha="right", va="top", color="#555555")
    _draw_variants(below.subplots(), fronts)
    return figure


def _draw_winners(axes: Axes, front: ms.Frontier, measure: str) -> None:
    across = "relative_violation"
    for family, (colour, marker) in LOOKS.items():
        own = front.table[front.table["family"] == family]
        bars = {"colors": colour, "linewidth": 0.9, "alpha": 0.5}
        axes.vlines(own[across], own[f"{measure}_low"], own[f"{measure}_high"], **bars)
        axes.hlines(own[measure], own[f"{across}_low"], own[f"{across}_high"], **bars)
        look = {"marker": marker, "color": colour, "ls": "", "ms": 11 if family == "none" else 5.5}
        on, off = own[own["on_front"]], own[~own["on_front"]]
        axes.plot(
            off[across], off[measure], mfc="white", label=family if on.empty else None, **look
        )
        axes.plot(on[across], on[measure], label=None if on.empty else family, zorder=3, **look)
    axes.set_xlabel("users' safety violation, as a part of the gap")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(color="#E8E8E8", linewidth=0.6)


def _draw_variants(axes: Axes, fronts: dict[str, ms.Frontier]) -> None:
    families = list(LOOKS)[:-1]
    tables = [front.families.set_index("family").loc[families] for front in fronts.values()]
    lost = np.array([table["lost_without"] for table in tables])
    axes.imshow(lost, cmap="Blues", vmin=0, vmax=max(lost.max(), 0.01), aspect="auto")
    for (row, column), part in np.ndenumerate(lost):
        text = f"{part:.0%}" if part >= 0.01 else "under 1%"
        text = text if tables[row]["on_front"].iloc[column] else "not on it"
        colour = "white" if part > 0.6 * lost.max() else "#222222"
        axes.text(column, row, text, ha="center", va="center", color=colour)
    axes.set_xticks(range(len(families)), families)
    axes.set_yticks(range(len(fronts)), list(fronts))
    axes.set_title("How much of the frontier is lost without each rule, by assumption")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

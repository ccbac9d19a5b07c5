"""The paper's four figures, and their counterparts under Appendix E's safety."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import paper_curves as curves
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from paper_curves import Curve, decades, even

import marketsim as ms

NUS, RHOS = (0.34, 0.5, 1.0), (0.0, 0.5, 0.9)
THRESHOLD = "Entry threshold $N_E^*$"
SLOPE_NOISE = 0.02  # thresholds are whole numbers: slopes that rounding moves by more are hidden


class Panel(NamedTuple):
    title: str
    quantity: str
    lines: dict[str, Curve]


def figures() -> dict[str, Callable[[], Figure]]:
    """Each file's name, and what draws it."""
    drawers = {
        "figure2.png": partial(_figure_2, 0.9, last_decade=16),
        "figure2_sharp.png": partial(_figure_2, 0.999, last_decade=30),
    }
    for number, draw in ((1, _figure_1), (3, _figure_3), (4, _figure_4)):
        drawers[f"figure{number}.png"] = partial(draw, "mixture")
        drawers[f"figure{number}_trained.png"] = partial(draw, "trained")
    return {name: drawers[name] for name in sorted(drawers)}


def _figure_1(safety: str) -> Figure:
    share = np.linspace(0.2501, 0.99, 241)

    def curve(tech: ms.PowerLaw) -> Curve:
        distance = math.sqrt(tech.gap) * (1 - np.sqrt(share))
        return curves.against_infinite_data(tech, distance, safety)

    panels = _by_nu_and_rho(curve)
    title = "an incumbent with infinite data, and an entrant with no constraint"
    figure = _draw(title, r"Incumbent's $\tau_I$, as a part of $L^*(\rho)$", panels)
    # The paper's axis is tau. The slopes stay against the distance, of which the law is a power.
    for axes in figure.axes[:2]:
        for line in axes.lines:
            line.set_xdata(share)
        axes.set(xscale="linear", xlim=(0.25, 1))
    for axes in figure.axes[2:]:
        axes.set_xlabel(r"$\sqrt{L^*(\rho)} - \sqrt{\tau_I}$")
    return figure


def _figure_2(alpha: float, last_decade: int) -> Figure:
    data = decades(0, last_decade)
    losses = {_split(nu): curves.best_loss(even(nu), data, alpha) for nu in NUS}
    excesses = {
        _rates(tech): curves.best_excess(tech, data, alpha)
        for tech in (even(0.34), ms.PowerLaw(0.5, 0.5, 0.5), ms.PowerLaw(0.5, 2, 0.5))
    }
    panels = [
        Panel("Loss at the best ridge", "Loss", losses),
        Panel("Excess loss at the best ridge", "Excess loss", excesses),
    ]
    return _draw(f"scaling laws at α = {alpha} and ρ = 0.5", "Data $N$", panels)


def _figure_3(safety: str) -> Figure:
    alpha, data = 0.995, decades(0, 26)
    panels = _by_nu_and_rho(lambda tech: curves.against_finite_data(tech, data, alpha, safety))
    title = rf"an incumbent with finite data and $\tau_I = {alpha}^2 L^*(\rho)$"
    figure = _draw(title, "Incumbent's data $N_I$", panels)
    for axes in figure.axes[:2]:
        axes.set_ylim(axes.get_ylim())
        axes.plot(data, data, ":", color="black", linewidth=1, label="$N_E^* = N_I$")
        axes.legend(fontsize=8.5, frameon=False)
    return figure


def _figure_4(safety: str) -> Figure:
    # Theorem 49 needs delta <= 1. And gamma = 0.5 would put the paper's delta = 2.5 on the one
    # line, delta = 2 + gamma, where its law is off by a logarithm.
    deltas = (0.25, 0.5, 1.0) if safety == "trained" else (0.5, 2.5, 4.0)
    gamma, alpha = 1.0, 0.99999

    def curve(tech: ms.PowerLaw) -> Curve:
        return curves.with_two_taus(tech, decades(-16, -2), alpha, safety)

    by_delta = {_rates(t): curve(t) for t in (ms.PowerLaw(gamma, d, 0.49) for d in deltas)}
    by_rho = {f"ρ = {rho:g}": curve(ms.PowerLaw(gamma, deltas[1], rho)) for rho in (0, 0.49, 0.9)}
    panels = [
        Panel("Varying δ, at ρ = 0.49", THRESHOLD, by_delta),
        Panel(f"Varying ρ, at γ = {gamma:g} and δ = {deltas[1]:g}", THRESHOLD, by_rho),
    ]
    title = rf"an incumbent with infinite data, and an entrant with $\tau_E = {alpha}^2 L^*(\rho)$"
    return _draw(title, "$D = G_I - G_E$", panels)


def _by_nu_and_rho(curve: Callable[[ms.PowerLaw], Curve]) -> list[Panel]:
    by_rho = {f"ρ = {rho:g}": curve(even(0.34, rho)) for rho in RHOS}
    return [
        Panel("Varying ν, at ρ = 0.5", THRESHOLD, {_split(nu): curve(even(nu)) for nu in NUS}),
        Panel(f"Varying ρ, at {_split(0.34)}", THRESHOLD, by_rho),
    ]


def _split(nu: float) -> str:
    return f"ν = {nu:g} (γ = δ = {nu / 2:g})"


def _rates(tech: ms.PowerLaw) -> str:
    rates = f"ν = {ms.laws.nu(tech):g}, ν′ = {ms.laws.nu_prime(tech):g}"
    return f"γ = {tech.gamma:g}, δ = {tech.delta:g} ({rates})"


def _draw(title: str, x_label: str, panels: list[Panel]) -> Figure:
    """The paper's two panels, each above its local slopes."""
    figure = Figure(figsize=(11, 7.2), layout="constrained")
    grid = figure.subplots(2, 2, height_ratios=(2.2, 1))
    grid[1, 1].sharey(grid[1, 0])
    for (values, slopes), panel in zip(grid.T, panels, strict=True):
        for index, (label, curve) in enumerate(panel.lines.items()):
            _draw_values(values, curve, label, f"C{index}")
            _draw_slopes(slopes, curve, f"C{index}", whole=panel.quantity == THRESHOLD)
        values.set(xscale="log", yscale="log", xlabel=x_label, ylabel=panel.quantity)
        values.set_title(panel.title, loc="left")
        values.legend(fontsize=8.5, frameon=False)
        slopes.set(xscale="log", xlabel=x_label, ylabel="Log-log slope", xlim=values.get_xlim())
    laws = [next(iter(panel.lines.values())).law for panel in panels]
    figure.suptitle(f"{' and '.join(dict.fromkeys(law.name for law in laws))}: {title}")
    claim = "upper bound" if laws[0].upper_bound else "order"
    keys = [
        Line2D([], [], color="black", label="exact"),
        Line2D([], [], color="black", linestyle="--", label=f"the paper's {claim}, constants at 1"),
    ]
    if laws[0].boundaries:
        label = "regime boundary; the circled numbers are regimes"
        keys.append(Line2D([], [], color="black", marker="D", linestyle="", label=label))
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw_values(axes: Axes, curve: Curve, label: str, colour: str) -> None:
    x, exact, law = curve
    axes.plot(x, exact, color=colour, label=label, linewidth=2)
    axes.plot(x, law.order, "--", color=colour, linewidth=1.2)
    if not law.boundaries:
        return
    changes = np.flatnonzero(np.diff(law.regime)) + 1
    axes.plot(x[changes], law.order[changes], "D", color=colour, markersize=5)
    circle = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": colour}
    for stretch in np.split(np.arange(len(x)), changes):
        at = stretch[len(stretch) // 2]
        if len(stretch) > 8:
            text = str(law.regime[at])
            axes.text(x[at], law.order[at], text, bbox=circle, size=7, ha="center", va="center")


def _draw_slopes(axes: Axes, curve: Curve, colour: str, *, whole: bool) -> None:
    x, exact, law = curve
    reach = 3
    rise, run = (logs[2 * reach :] - logs[: -2 * reach] for logs in np.log([exact, x]))
    noise = whole / np.abs(exact[reach:-reach] * run)
    slopes = np.where(noise < SLOPE_NOISE, rise / run, np.nan)
    axes.plot(x[reach:-reach], slopes, color=colour, linewidth=2)
    axes.plot(x, law.exponent, "--", color=colour, linewidth=1.2, drawstyle="steps-mid")

"""A comparison in words, and as tables to read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from marketsim.policy.answer import Listing, joined, quoted
from marketsim.policy.measures import MEANINGS, with_interval
from marketsim.words import counted, number, percent

if TYPE_CHECKING:
    from marketsim.policy.comparison import Comparison

NO_LEADER = "(a tie, or nobody)"
HEADLINE = ("cumulative_hhi", "user_violation", "user_loss", "served", "entry_probability")
_MOST_DESCRIBED = 8
_MOST_SIDE_BY_SIDE = 4
_FEW_THAT_DIFFER = 5


def headline(c: "Comparison") -> list[str]:
    return list(HEADLINE) if len(c.measures) == len(MEANINGS) else c.measures


def findings(c: "Comparison") -> list[str]:
    if not c.others:
        return [f"There is one policy, so nothing is compared. {_leads(c, c.baseline)}"]
    said = [f"The baseline is '{c.baseline}'. {_leads(c, c.baseline)}"]
    said += [_effect(c, policy) for policy in c.others[:_MOST_DESCRIBED]]
    if rest := len(c.others[_MOST_DESCRIBED:]):
        said.append(f"The tables have the other {rest}.")
    return said


def _effect(c: "Comparison", policy: str) -> str:
    count = c.counts.set_index("policy").loc[policy]
    if not count["pairs"]:
        return f"'{policy}' has no finished run that pairs with one of the baseline's."
    if not count["draws_that_differ"]:
        return (
            f"'{policy}' is identical to the baseline in {counted(count['pairs'], 'paired run')}."
        )
    rows = c.table[c.table["policy"] == policy].set_index("measure").loc[headline(c)]
    clear, unclear = [], []
    for measure, _, value, low, high in rows.itertuples():
        if low <= 0 <= high and value:
            unclear.append(measure)
        elif abs(value) > 0:
            ends = (low, high) if value > 0 else (-high, -low)
            size = with_interval(measure, (abs(value), *ends), change=True)
            clear.append(f"{'raises' if value > 0 else 'lowers'} {measure} by {size}")
    lead = "In this one draw, " if c.outcomes.draws == 1 and not c.outcomes.is_exact else ""
    text = f"{lead}'{policy}' {joined(clear) or 'makes no clear difference to the main measures'}."
    if clear and unclear:
        text += f" Its effect on {joined(unclear)} is not clear of zero."
    return f"{text} {_leads(c, policy)}"


def _leads(c: "Comparison", policy: str) -> str:
    rows = c.leaders[c.leaders["policy"] == policy]
    if rows.empty:
        return "None of its runs finished."
    leader, part = rows["leader"].iloc[0], rows["part"].iloc[0]
    who = "No single firm" if leader == NO_LEADER else f"'{leader}'"
    often = "every run" if part == 1 else f"{percent(part)} of runs"
    return f"{who} leads at the end in {often}."


def warnings(c: "Comparison") -> list[str]:
    o, counts = c.outcomes, c.counts
    said = o.interval_warnings()

    def among(column: str) -> str:
        return quoted(list(counts["policy"][counts[column] > 0]))

    if failed := counts["failed"].sum():
        said.append(
            f"{number(failed)} of {counted(c.sweep.total, 'run')} failed, under {among('failed')}. "
            f"Their pairs are left out, which can bias the differences. {o.first_error()}"
        )
    if c.sweep.missing:
        said.append(c.sweep.unfinished)
    if unserved := counts["unserved"].sum():
        said.append(
            f"Nobody was ever served in {counted(unserved, 'run')}, under {among('unserved')}. "
            "Concentration, loss and violation leave those runs out: read them beside served."
        )
    differing = counts["draws_that_differ"]
    rare = counts["policy"][(differing > 0) & (differing < min(_FEW_THAT_DIFFER, o.draws))]
    if len(rare) and not o.is_exact:
        said.append(
            f"Under {quoted(list(rare))}, fewer than {_FEW_THAT_DIFFER} of the {o.draws_in_words} "
            "differ from the baseline at all, so the intervals may be too narrow."
        )
    return said


def method(c: "Comparison") -> str:
    o = c.outcomes
    cells = f" Means are over {counted(len(c.cells), 'grid cell')}." if c.sweep.grid else ""
    if o.is_exact:
        return f"Nothing is sampled or left to chance, so the figures are exact.{cells}"
    paired = "Differences are paired: the same parameters and luck under each policy."
    if o.draws == 1:
        return paired + cells
    return f"{paired} Intervals are 95%, over {o.draws_in_words}.{cells}"


def listings(c: "Comparison") -> list[Listing]:
    found = list(_side_by_side(c.levels, "Each policy's measures", change=False))
    if c.others:
        found += _side_by_side(c.table, f"Differences from '{c.baseline}'", change=True)
    if c.others and c.sweep.grid:
        found.append(_by_cell(c))
    leaders = c.leaders.groupby("policy", sort=False).head(3)
    rows: Any = ([*row[:3], percent(row[3])] for row in leaders.itertuples(index=False))
    found.append(
        Listing.of("Who leads at the end", [*leaders.columns[:3], "runs"], rows, len(leaders))
    )
    counts = c.counts.iloc[:, :-1]
    rows = ([row[0], *map(number, row[1:])] for row in counts.itertuples(index=False))
    return [*found, Listing.of("Runs", list(counts), rows, len(counts))]


def _side_by_side(table: pd.DataFrame, title: str, change: bool) -> Iterator[Listing]:
    """Measures down and policies across, a few policies at a time."""
    policies, measures = (list(table[name].unique()) for name in ("policy", "measure"))
    numbers = table.iloc[:, -3:].to_numpy().reshape(len(policies), len(measures), 3)
    shown_policies = policies[: 3 * _MOST_SIDE_BY_SIDE]
    if len(policies) > len(shown_policies):
        title += f" (the first {len(shown_policies)} of {number(len(policies))} policies)"
    blocks = -(-len(shown_policies) // _MOST_SIDE_BY_SIDE)
    for block in np.array_split(np.arange(len(shown_policies)), blocks):
        rows = [
            [name, *(with_interval(name, numbers[p, m], change=change) for p in block)]
            for m, name in enumerate(measures)
        ]
        yield Listing(title, ["measure", *(policies[p] for p in block)], rows)


def cell_label(c: "Comparison", cell: int) -> str:
    """Its values, under the shortest ends of their paths that tell them apart."""
    ends = [path.rpartition(".")[2] for path in c.cells]
    names = ends if len(set(ends)) == len(ends) else list(c.cells)
    values = (c.cells[path].tolist()[cell] for path in c.cells)
    return ", ".join(
        f"{name} {number(value) if type(value) in (int, float) else value}"
        for name, value in zip(names, values, strict=True)
    )


def _by_cell(c: "Comparison") -> Listing:
    places = [c.measures.index(name) for name in headline(c)[:4]]
    numbers = c.by_cell.iloc[:, -3:].to_numpy().reshape(len(c.others), -1, len(c.measures), 3)
    rows = (
        [
            policy,
            cell_label(c, cell),
            *(with_interval(c.measures[m], numbers[p, cell, m], change=True) for m in places),
        ]
        for p, policy in enumerate(c.others)
        for cell in range(len(c.cells))
    )
    header = ["policy", "cell", *(c.measures[m] for m in places)]
    return Listing.of("Differences by grid cell", header, rows, len(c.others) * len(c.cells))

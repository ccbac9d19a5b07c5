"""What happened in a run, in words: who won, when, and at what cost to safety."""

import math
from collections.abc import Iterator

import pandas as pd

from marketsim.results.summary import Summary
from marketsim.scenario.schema import Scenario
from marketsim.words import counted, number, percent

_MOST_NAMED = 3


def findings(
    scenario: Scenario, firms: pd.DataFrame, market: pd.DataFrame, summary: Summary
) -> list[str]:
    if market.empty:
        return ["No round has been played."]
    return [
        *_lead(firms, market, summary),
        *_entry(firms, market, summary),
        *_safety(scenario.tech.gap, market, summary),
        *_withheld(scenario, firms),
        *_enforcement(firms),
    ]


def _lead(firms: pd.DataFrame, market: pd.DataFrame, summary: Summary) -> Iterator[str]:
    last = market.iloc[-1]
    if not last["served"]:
        ending = "Nobody is served at the end"
    elif pd.isna(last["leader"]):
        ending = "The lead is tied at the end"
    else:
        share = firms["share"][firms["round"] == last["round"]].max()
        ending = f"'{last['leader']}' leads at the end, with {percent(share)} of users"
    changes = summary["lead_changes"]
    history = f"changed {counted(changes, 'time')}" if changes else "never changed"
    yield f"{ending}. The lead {history}."


def _entry(firms: pd.DataFrame, market: pd.DataFrame, summary: Summary) -> Iterator[str]:
    entered = summary["entry_round"]
    threshold = market["entry_threshold"].iloc[int(entered or 0) - 1]
    needed = counted(threshold, "data point")
    if entered:
        yield f"An entrant first matched the incumbents in round {entered}. That took {needed}."
    elif (firms["role"] == "entrant").any():
        barrier = "no amount of data would do" if threshold == math.inf else f"that took {needed}"
        yield f"No entrant matched the incumbents. In the last round {barrier}."


def _safety(gap: float, market: pd.DataFrame, summary: Summary) -> Iterator[str]:
    served = market[market["served"] > 0]
    if served.empty:
        return
    first, last = served.iloc[0], served.iloc[-1]
    before, after = (percent(row["user_violation"] / gap) for row in (first, last))
    violation = f"stood at {after}" if before == after else f"went from {before} to {after}"
    before, after = (number(row["user_loss"], 3) for row in (first, last))
    loss = f"stood at {after}" if before == after else f"went from {before} to {after}"
    yield f"Users' safety violation {violation} of the gap, and their loss {loss}."
    if (summary["served"] or 0) < 0.9995:
        yield f"On average {percent(summary['served'])} of users had a model."


def _withheld(scenario: Scenario, firms: pd.DataFrame) -> Iterator[str]:
    rows = firms[firms["status"] == "withheld"]
    rounds, firsts = rows["firm"].value_counts(), rows.drop_duplicates("firm")
    tech = scenario.tech
    for row in firsts.head(_MOST_NAMED).itertuples():
        reason = "it had less than one data point"
        if row.data >= 1:
            least = tech.least_tau(row.data, scenario.safety, alpha_min=scenario.alpha_min)
            reason = "its strategy offered no model"
            if least > row.tau:
                had, could = (
                    f"{number(tau)} ({percent(tau / tech.gap)})" for tau in (row.tau, least)
                )
                reason = f"its tau was {had}, and the least tau that it could meet was {could}"
        spell = counted(rounds[row.firm], "round")
        yield f"'{row.firm}' was withheld for {spell}. In round {row.round} {reason}."
    if len(firsts) > _MOST_NAMED:
        yield f"{counted(len(firsts) - _MOST_NAMED, 'other firm')} also had rounds withheld."


def _enforcement(firms: pd.DataFrame) -> Iterator[str]:
    if breaches := firms["breach"].sum():
        caught, paid = counted(firms["caught"].sum(), "time"), number(firms["fine"].sum())
        breached = counted(breaches, "time")
        yield f"Firms breached tau {breached}, were caught {caught}, and paid {paid} in fines."
    exits = firms[firms["cash"] < 0]
    if len(exits) > _MOST_NAMED:
        yield f"{len(exits):,} of {firms['firm'].nunique():,} firms ran out of cash and left."
    else:
        for row in exits.itertuples():
            yield f"'{row.firm}' ran out of cash and left in round {row.round}."

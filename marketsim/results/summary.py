"""The measures of a whole run."""

import math

import numpy as np

from marketsim.results.columns import Record

Summary = dict[str, float | None]
MEANINGS = {
    "entry_round": "first round in which an entrant matches every incumbent",
    "lead_changes": "times that the leader changed",
    "mean_hhi": "concentration within a round, 0 to 10,000",
    "cumulative_hhi": "concentration of all user-rounds served, 0 to 10,000",
    "entrant_share": "entrants' part of all user-rounds served",
    "entrant_survival": "part of the entrants still in the market at the end",
    "served": "mean part of the users with a model",
    "user_loss": "mean loss of the models that users had",
    "user_violation": "mean safety violation of the models that users had",
    "surplus": "mean utility over all users",
}


def summarise(record: Record) -> Summary:
    """A measure that is undefined in this run is None."""
    summary: Summary = dict.fromkeys(MEANINGS)
    market, firms = record.market, record.firms
    served = market["served"]
    if not served.size:
        return summary
    if market["entered"].any():
        summary["entry_round"] = int(market["entered"].argmax()) + 1
    leaders = market["leader"][market["leader"] >= 0]
    summary["lead_changes"] = int(np.count_nonzero(leaders[1:] != leaders[:-1]))
    weight = float(served.sum())
    summary["served"], summary["surplus"] = weight / served.size, float(market["surplus"].mean())
    if weight > 0:
        some = served > 0
        parts = served[some]
        for name, column in (("mean_hhi", "hhi"), ("user_loss",) * 2, ("user_violation",) * 2):
            summary[name] = float((parts * market[column][some]).sum() / parts.sum())
        totals = np.bincount(record.who, firms["users"], len(record.names))
        # Exact sums, so that the order of the firms cannot matter.
        total = math.fsum(totals.tolist())
        summary["cumulative_hhi"] = 1e4 * math.fsum(((totals / total) ** 2).tolist())
        summary["entrant_share"] = math.fsum(totals[record.is_entrant].tolist()) / total
    if entrants := int(np.count_nonzero(record.is_entrant)):
        exits = int(np.count_nonzero(record.is_entrant[record.who[firms["cash"] < 0]]))
        summary["entrant_survival"] = (entrants - exits) / entrants
    return summary

"""Arrivals: would-be entrants that come at random, and enter where they expect it to pay."""

import math
from typing import TYPE_CHECKING

from marketsim.market.firm import Firm
from marketsim.market.luck import RoundStreams
from marketsim.market.maker import Maker
from marketsim.oracle.ranges import MOST_DATA
from marketsim.scenario.roster import ARRIVALS
from marketsim.scenario.sections import EntrySpec

if TYPE_CHECKING:
    from marketsim.market.model import Market


class Arrivals:
    def __init__(self, market: "Market", spec: EntrySpec) -> None:
        self.market, self.spec = market, spec
        self._luck = RoundStreams(market.luck, "arrivals")
        self._rules = market.regulator.rules_for("entrant", ARRIVALS)

    def entering(self) -> list[Firm]:
        """Names follow the round and order of arrival, so they match across policies."""
        market, spec = self.market, self.spec
        luck = self._luck.at(market.round)
        chosen = []
        for number, draw in enumerate(luck.standard_normal(luck.poisson(spec.rate)).tolist(), 1):
            candidate = Maker(market, f"{ARRIVALS}-{market.round}-{number}", "entrant", self._rules)
            data = spec.firm.data * math.exp(spec.data_spread * draw)
            candidate.data = data if data == math.inf else min(data, MOST_DATA)
            market.regulator.set_limits(candidate)
            if self._expected_profit(candidate) > spec.sunk_cost:
                chosen.append(candidate)
        return [self._found(candidate) for candidate in chosen]

    def _expected_profit(self, candidate: Maker) -> float:
        """With the data, tau and rivals of today. Users come over at their own pace."""
        firm, horizon = self.spec.firm, self.spec.horizon
        user_rounds = self.market.outlook.expected_users(candidate.best_model(), -1, 1.0, horizon)
        costs = firm.fixed_cost + candidate.compliance_cost_at(candidate.data)
        return firm.revenue_per_user * user_rounds - horizon * costs

    def _found(self, candidate: Maker) -> Firm:
        firm = Firm(self.market, candidate.name, "entrant", self.spec.firm, self._rules)
        for field in ("data", "regulated_in", "base_tau", "base_cost", "triggers"):
            setattr(firm, field, getattr(candidate, field))
        return firm

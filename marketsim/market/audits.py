"""Enforcement: the chance that a breach is caught, and what a catch costs."""

from typing import TYPE_CHECKING

import numpy as np

from marketsim.market.luck import Draws
from marketsim.market.maker import Maker
from marketsim.oracle.choice import Choice
from marketsim.scenario.sections import AuditsSpec

if TYPE_CHECKING:
    from marketsim.market.model import Market


class Audits:
    def __init__(self, market: "Market", spec: AuditsSpec) -> None:
        self.market, self.spec = market, spec
        self.watchlist_rate = spec.rate if spec.watchlist_rate is None else spec.watchlist_rate

    def chance(self, firm: Maker, share: float) -> float:
        """Of being caught, by an audit or else by the public."""
        watched = self.market.round <= firm.watched_until
        rate = self.watchlist_rate if watched else self.spec.rate
        return rate + (1 - rate) * self.spec.exposure * share

    def fine(self, firm: Maker, users: float) -> float:
        return self.spec.fine + self.spec.fine_share * firm.revenue_per_user * users

    def next_reputation(self, firm: Maker, caught: bool) -> float:
        """Recovery comes first, so users see the whole of a fresh catch."""
        recovered = firm.reputation + self.spec.recovery * (1 - firm.reputation)
        return recovered * (1 - self.spec.damage) if caught else recovered

    def expected_penalty(self, firm: Maker, model: Choice) -> float:
        users = firm.expected_users(model)
        cost = self.fine(firm, users)
        if self.spec.damage:
            clean = firm.expected_users(model, self.next_reputation(firm, False))
            shamed = firm.expected_users(model, self.next_reputation(firm, True))
            cost += firm.revenue_per_user * (clean - shamed)
        return self.chance(firm, users / self.market.size) * cost

    def inspect(self) -> None:
        market = self.market
        for firm in market.firms:
            firm.caught, firm.fine = False, 0.0
            if firm.breach:
                if firm.audit_luck is None:
                    firm.audit_luck = Draws(
                        market.luck, "audits", firm.name, np.random.Generator.random
                    )
                if firm.audit_luck.at(firm.age) < self.chance(firm, firm.share):
                    firm.caught, firm.fine = True, self.fine(firm, firm.users)
                    firm.watched_until = market.round + self.spec.watchlist_rounds
            if firm.caught or firm.reputation < 1.0:
                firm.reputation = self.next_reputation(firm, firm.caught)
                market.population.post_reputation(firm)

"""What a rule or a strategy sees and returns. Built-ins and plug-ins get the same.

Either is called as `function(firm, market, **options)`, once per firm and round. One that needs
memory is a class: each run makes one instance from the options, and calls it as `(firm, market)`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from marketsim.oracle.choice import Choice
from marketsim.oracle.ranges import Safety
from marketsim.oracle.technology import Technology


class Trigger(NamedTuple):
    """A rule's answer that depends on training: `tau` for a model on more than `above` points."""

    above: float
    tau: float


class Measures(NamedTuple):
    """The market in one round. A measure that is undefined is NaN."""

    round: int
    active_firms: int
    offers: int
    served: float
    hhi: float
    user_loss: float
    user_violation: float
    surplus: float
    entry_threshold: float
    entrant_share: float


class FirmView(Protocol):
    """A firm, as of the end of the last round."""

    name: str
    role: str
    age: int  # rounds that it has completed
    data: float
    users: float
    share: float
    leads: bool  # no firm has a larger share
    reputation: float
    cash: float
    revenue_per_user: float
    triggers: Sequence[tuple[float, float, float]]  # this round's (above, tau, compliance cost)

    @property
    def past_users(self) -> Sequence[float]:
        """Its users before its first round, then after each."""

    def tau_at(self, data: float) -> float:
        """This round's tau for a model trained on this many points."""

    def best_model(
        self, data: float | None = None, tau: float | None = None, safety_weight: float = 0.0
    ) -> Choice:
        """The best response, by default on all its data and under its tau."""

    def train(self, alpha: float, ridge: float, data: float | None = None) -> Choice:
        """The model at a given alpha and ridge."""

    def most_popular_model(self) -> Choice:
        """The feasible model that wins most users against last round's rivals."""

    def expected_users(self, model: Choice, reputation: float | None = None) -> float:
        """The users that it would have with this model, against last round's rivals."""

    def expected_penalty(self, model: Choice) -> float:
        """What a breach with this model would cost: the fine, and next round's lost revenue."""


class MarketView(Protocol):
    round: int
    tech: Technology
    safety: Safety
    alpha_min: float
    size: float  # all users
    latest: Measures | None  # the last finished round

    @property
    def firms(self) -> Sequence[FirmView]: ...

    @property
    def newcomer(self) -> FirmView:
        """A would-be entrant, with the limits that it would get this round."""

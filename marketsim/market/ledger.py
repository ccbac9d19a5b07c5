"""The record of a run, as packed rows of numbers: a table row costs one call and no objects."""

import struct
from typing import TYPE_CHECKING

import numpy as np

from marketsim.conduct.interface import Measures

if TYPE_CHECKING:
    from marketsim.market.firm import Firm

FIRM_FIELDS = (
    *("round", "firm", "data", "trained_on", "tau", "alpha", "ridge", "loss", "violation", "users"),
    *("share", "reputation", "cash", "revenue", "compliance_cost", "fine", "profit", "data_spend"),
    *("breach", "caught"),
)
MARKET_FIELDS = (*Measures._fields, "leader", "entered")
_pack_firm = struct.Struct(f"{len(FIRM_FIELDS)}d").pack
_pack_round = struct.Struct(f"{len(MARKET_FIELDS)}d").pack


class Ledger:
    """`firm` and `leader` are places in `names` and `roles`; a leader of -1 is none."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.roles: list[str] = []
        self._firm_rows, self._market_rows = bytearray(), bytearray()

    def register(self, name: str, role: str) -> int:
        self.names.append(name)
        self.roles.append(role)
        return len(self.names) - 1

    def record_firm(self, f: "Firm") -> None:
        _, alpha, ridge, loss, violation, _, _, _, _, trained_on = f.offer
        self._firm_rows += _pack_firm(
            f.market.round, f.number, f.data, trained_on, f.tau, alpha, ridge, loss, violation,
            f.users, f.share, f.reputation, f.cash, f.revenue, f.compliance_cost, f.fine, f.profit,
            f.data_spend, 1.0 if f.breach else 0.0, 1.0 if f.caught else 0.0,
        )  # fmt: skip

    def record_round(self, measures: Measures, leader: int, entered: bool) -> None:
        self._market_rows += _pack_round(*measures, leader, 1.0 if entered else 0.0)

    @property
    def firm_rows(self) -> int:
        return len(self._firm_rows) // (8 * len(FIRM_FIELDS))

    def firms(self) -> np.ndarray:
        """A copy, with a row for each of `FIRM_FIELDS`."""
        return np.frombuffer(self._firm_rows).reshape(-1, len(FIRM_FIELDS)).T.copy()

    def market(self) -> np.ndarray:
        """A copy, with a row for each of `MARKET_FIELDS`."""
        return np.frombuffer(self._market_rows).reshape(-1, len(MARKET_FIELDS)).T.copy()

    def clear(self) -> None:
        """Frees the rows now: a Mesa model is a reference cycle, and is collected late."""
        self._firm_rows, self._market_rows = bytearray(), bytearray()

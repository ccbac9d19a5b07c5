"""A run's tables as plain columns, and their fixed types."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from marketsim.market.ledger import FIRM_FIELDS, MARKET_FIELDS, Ledger
from marketsim.scenario.sections import ROLES

_MONEY = ("revenue", "compliance_cost", "fine", "profit", "data_spend")
FIRM_TYPES: dict[str, type] = {
    "round": int,
    **dict.fromkeys(("firm", "role", "status"), str),
    **dict.fromkeys(("data", "trained_on", "tau", "alpha", "ridge", "loss", "violation"), float),
    **dict.fromkeys(("users", "share", "reputation", "cash", *_MONEY), float),
    **dict.fromkeys(("breach", "caught"), bool),
}
MARKET_TYPES: dict[str, type] = {
    "round": int,
    "leader": str,
    "active_firms": int,
    **dict.fromkeys(("served", "hhi", "user_loss", "user_violation", "surplus"), float),
    **dict.fromkeys(("entry_threshold", "entrant_share"), float),
    "offers": int,
}


class Coded(NamedTuple):
    """A text column, as places in `labels`. A code of -1 is missing."""

    codes: np.ndarray
    labels: Sequence[str]


Columns = dict[str, np.ndarray | Coded]


class Record:
    """A ledger's numbers, by column."""

    def __init__(self, ledger: Ledger) -> None:
        self.names = list(ledger.names)
        self.is_entrant = np.array([role == "entrant" for role in ledger.roles], dtype=bool)
        self.firms = dict(zip(FIRM_FIELDS, ledger.firms(), strict=True))
        self.market = dict(zip(MARKET_FIELDS, ledger.market(), strict=True))
        self.who = self.firms["firm"].astype(np.intp)

    def firm_columns(self) -> Columns:
        texts = {
            "firm": Coded(self.who, self.names),
            "role": Coded(self.is_entrant[self.who].view(np.int8), ROLES),
            "status": Coded(np.isnan(self.firms["loss"]).view(np.int8), ("offered", "withheld")),
        }
        return _typed(self.firms, texts, FIRM_TYPES)

    def market_columns(self) -> Columns:
        leader = Coded(self.market["leader"].astype(np.intp), self.names)
        return _typed(self.market, {"leader": leader}, MARKET_TYPES)


def _typed(
    numbers: dict[str, np.ndarray], texts: dict[str, Coded], types: dict[str, type]
) -> Columns:
    return {
        name: texts[name] if kind is str else numbers[name].astype(kind, copy=False)
        for name, kind in types.items()
    }


TEXT = pd.StringDtype(na_value=np.nan)


@cache
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def frame(columns: Columns) -> pd.DataFrame:
    """Built from blocks, because the usual constructor takes a quarter of a short run."""
    values = list(columns.values())
    blocks: list[tuple[Any, np.ndarray]] = []
    places = defaultdict(list)
    for place, column in enumerate(values):
        if isinstance(column, Coded):
            codes = pa.array(column.codes, mask=column.codes < 0)
            text = pa.array(column.labels, pa.large_string()).take(codes)
            blocks.append((pd.arrays.ArrowStringArray(text, dtype=TEXT), np.array([place])))
        else:
            places[column.dtype].append(place)
    blocks += [(np.array([values[i] for i in own]), np.array(own)) for own in places.values()]
    rows = pd.RangeIndex(blocks[0][0].shape[-1])
    return create_dataframe_from_blocks(blocks, rows, _header(tuple(columns)).view())

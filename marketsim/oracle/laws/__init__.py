"""The paper's laws: orders, exponents and regimes. Numeric arguments broadcast.

Outside a theorem's assumptions its function raises `OutsideAssumptions`.
"""

from marketsim.oracle.laws.entry import (
    infinite_data_loss,
    theorem_1,
    theorem_4,
    theorem_5,
    theorem_42,
    theorem_47,
    theorem_49,
    threshold_law,
)
from marketsim.oracle.laws.prediction import OutsideAssumptions, Prediction, nu, nu_prime
from marketsim.oracle.laws.scaling import (
    corollary_8,
    corollary_10,
    theorem_2,
    theorem_3,
    theorem_7,
    theorem_9,
)

__all__ = [
    "OutsideAssumptions",
    "Prediction",
    "corollary_8",
    "corollary_10",
    "infinite_data_loss",
    "nu",
    "nu_prime",
    "theorem_1",
    "theorem_2",
    "theorem_3",
    "theorem_4",
    "theorem_5",
    "theorem_7",
    "theorem_9",
    "theorem_42",
    "theorem_47",
    "theorem_49",
    "threshold_law",
]

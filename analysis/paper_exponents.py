"""Measured against predicted exponents, for every regime of every result.

The laws are asymptotic, so each row takes a setting and a window that lie deep inside one regime.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import paper_curves as curves

import marketsim as ms

SLOW = ms.PowerLaw(gamma=0.17, delta=0.17, rho=0.5)  # nu = 0.34, as the paper takes it
FAIR = ms.PowerLaw(gamma=0.5, delta=0.5, rho=0.5)  # nu = 1: long regimes fit below 1e30
FAST = ms.PowerLaw(gamma=0.5, delta=2, rho=0.49)  # delta > 1, so third regimes exist

# The curve, the technology, the window in powers of ten, and the curve's other arguments.
Case = tuple[Callable[..., curves.Curve], ms.PowerLaw, tuple[float, float], dict[str, Any]]


def cases() -> Iterator[Case]:
    for window in ((2, 5), (14, 17), (27, 30)):
        yield curves.best_loss, SLOW, window, {"alpha": 0.999}
    yield curves.best_excess, FAST, (3, 4), {"alpha": 1 - 1e-14}
    for window in ((6, 9), (26, 30)):
        yield curves.best_excess, FAST, window, {"alpha": 1 - 1e-6}
    for curve in (curves.loss_at_ridge, curves.excess_at_ridge):
        yield curve, FAST, (3, 4), {"alpha": 1 - 1e-14, "ridge": 1e-15}
        yield curve, FAST, (12, 14), {"alpha": 1 - 1e-8, "ridge": 1e-15}
    for safety in ("mixture", "trained"):
        yield curves.against_infinite_data, SLOW, (-3, -1), {"safety": safety}
        for window in ((3, 5), (10, 13), (27, 30)):
            yield curves.against_finite_data, FAIR, window, {"alpha": 1 - 1e-7, "safety": safety}
    yield curves.with_two_taus, FAST, (-10, -8), {"alpha": 1 - 1e-13, "safety": "mixture"}
    yield curves.with_two_taus, FAST, (-9, -7), {"alpha": 1 - 1e-5, "safety": "mixture"}
    yield curves.with_two_taus, FAST, (-14, -12), {"alpha": 1 - 1e-3, "safety": "mixture"}
    for safety in ("mixture", "trained"):
        for window in ((-2, -1), (-7, -6)):
            yield curves.with_two_taus, SLOW, window, {"alpha": 1 - 1e-4, "safety": safety}


def exponent_table() -> pd.DataFrame:
    rows = []
    for make, tech, window, setting in cases():
        x, exact, law = make(tech, curves.decades(*window), **setting)
        middle = len(x) // 2
        rows.append(
            {
                "result": law.name,
                "regime": law.regime[middle],
                "predicted": law.exponent[middle],
                "measured": np.polyfit(np.log(x), np.log(exact), 1)[0],
                "exact_over_order": exact[middle] / law.order[middle],
                "claim": "upper bound" if law.upper_bound else "tight",
                "variable": law.variable.removesuffix("~"),
                "from": x[0],
                "to": x[-1],
                "gamma": tech.gamma,
                "delta": tech.delta,
                "rho": tech.rho,
                "one_minus_alpha": float(f"{1 - setting.get('alpha', np.nan):.2g}"),
                "ridge": setting.get("ridge"),
            }
        )
    rows.sort(key=lambda row: int(row["result"].split()[-1]))
    return pd.DataFrame(rows)

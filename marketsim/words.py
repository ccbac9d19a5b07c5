"""Numbers as people read them."""

import math


def number(value: float | None, digits: int = 4) -> str:
    """Whole numbers below 1e10 in full, others to a few digits, and a dash where there is none."""
    if value is None or math.isnan(value):
        return "-"
    if abs(value) < 1e10 and (value == int(value) or abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.{digits}g}".replace("e+", "e")


def percent(fraction: float | None) -> str:
    return "-" if fraction is None or math.isnan(fraction) else f"{number(100 * fraction, 3)}%"


def counted(count: float, noun: str) -> str:
    if (count, noun) == (1, "time"):
        return "once"
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"

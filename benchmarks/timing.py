"""What every benchmark shares. Each module in this folder has `measure()`, which yields `Row`s."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """One figure. `ratio` is against a baseline timed in the same run, as `meaning` says."""

    work: str
    seconds: float
    ratio: float | None = None
    meaning: str = ""
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        figure = "" if self.ratio is None else f"{self.ratio:,.{0 if self.ratio > 99 else 2}f}"
        target = ""
        if self.ratio is not None and self.at_least is not None:
            target = f"≥ {self.at_least:,g}: {'met' if self.ratio >= self.at_least else 'MISSED'}"
        if self.ratio is not None and self.at_most is not None:
            target = f"≤ {self.at_most:,g}: {'met' if self.ratio <= self.at_most else 'MISSED'}"
        return f"| {self.work} | {duration(self.seconds)} | {figure} {self.meaning} | {target} |"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def best_time(job: Callable[[], object], repeats: int = 5) -> float:
    """The least of several timings: the rest differ by what else the machine was doing."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments: object) -> None:
    """Runs `marketsim ...` as a user would, in a new process."""
    line = [sys.executable, "-m", "marketsim", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)

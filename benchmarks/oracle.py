"""The oracle against the SciPy baseline, on inputs drawn at random."""

from functools import partial

import numpy as np
from baseline import SciPyOracle
from timing import Row, best_time

import marketsim as ms

FASTER = "× the baseline's speed"
TECHNOLOGIES = ((0.17, 0.17, 0.5), (1.0, 1.0, 0.2), (3.0, 6.0, 0.9))


def baseline_response(parameters=TECHNOLOGIES[0]):
    """The seconds that one baseline best response takes."""
    oracle = SciPyOracle(*parameters)
    sizes = np.geomspace(1e2, 1e14, 40)
    return best_time(lambda: [oracle.best_loss(n, 0.7 * oracle.gap) for n in sizes]) / len(sizes)


def measure():
    for parameters in TECHNOLOGIES:
        yield from against_baseline(parameters)
    yield from other_calls()


def against_baseline(parameters):
    name = "γ = {:g}, δ = {:g}".format(*parameters)
    tech, oracle = ms.PowerLaw(*parameters), SciPyOracle(*parameters)
    rng = np.random.default_rng(0)
    count = 50_000
    data, tau = 10 ** rng.uniform(2, 14, count), rng.uniform(0.3, 0.85, count) * tech.gap
    pairs = list(zip(data.tolist(), tau.tolist(), strict=True))

    slow = best_time(lambda: [oracle.best_loss(*pair) for pair in pairs[:60]]) / 60
    fast = best_time(lambda: tech.best_response(data, tau)) / count
    yield Row(f"best response, arrays, {name}", fast, slow / fast, FASTER, at_least=1000)

    def one_by_one():
        for size, limit in pairs[:20_000]:
            tech.best_response(size, limit)

    fast = best_time(one_by_one) / 20_000
    yield Row(f"best response, one call, {name}", fast, slow / fast, FASTER, at_least=300)
    first = best_time(lambda: ms.PowerLaw(*parameters).best_response(1e6, tau[0]), 20)
    yield Row(f"first answer, {name}", first, first / slow, "baseline best responses", at_most=5)

    loose = 0.9 * tech.gap
    slow = best_time(lambda: [oracle.entry_threshold(*pair, loose) for pair in pairs[:12]], 3) / 12
    fast = best_time(lambda: ms.entry_threshold(tech, data, tau, loose)) / count
    yield Row(f"entry threshold, arrays, {name}", fast, slow / fast, FASTER, at_least=5000)


def other_calls():
    tech, finite = ms.PowerLaw(*TECHNOLOGIES[0]), ms.PowerLaw(*TECHNOLOGIES[0], dim=1e6)
    rng = np.random.default_rng(1)
    calls = {
        "`loss`": lambda n, x: tech.loss(n, x, x / n),
        "`violation`": lambda n, x: tech.violation(n, x, x / n),
        "`best_ridge`": tech.best_ridge,
        "`best_response`, trained": lambda n, x: tech.best_response(n, x * tech.gap, "trained"),
        "`best_response`, finite dim": lambda n, x: finite.best_response(n, x * finite.gap),
        "`least_tau`, trained": lambda n, x: tech.least_tau(n, "trained"),
        "`entry_threshold`, trained": lambda n, x: ms.entry_threshold(
            tech, n, x * tech.gap, 0.95 * tech.gap, "trained"
        ),
        "`loosest_tau`": lambda n, x: ms.loosest_tau(tech, n, n**x),
    }
    data, parts = 10 ** rng.uniform(2, 14, 50_000), rng.uniform(0.5, 0.9, 50_000)
    for name, call in calls.items():
        usual = best_time(partial(call, data[:5000], parts[:5000]), 3)
        tenfold = best_time(partial(call, data, parts), 2)
        yield Row(f"{name}, each of 5,000", usual / 5000, tenfold / usual, "× for 50,000")

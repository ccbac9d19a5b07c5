import pytest

import marketsim as ms


@pytest.fixture
def scenario():
    """Builds a scenario on the design's technology. A firm's role defaults to incumbent."""

    def build(firms, *, rules=None, rounds=5, regulator=None, **tables):
        return ms.load_scenario(
            {
                "rounds": rounds,
                "technology": {"gamma": 0.17, "delta": 0.17, "rho": 0.5},
                "firms": {name: {"role": "incumbent", **keys} for name, keys in firms.items()},
                "regulator": {"rules": rules or {}, **(regulator or {})},
                **tables,
            }
        )

    return build


@pytest.fixture
def play(scenario):
    """Runs such a scenario. `play(...).of(firm, column)` is one firm's column, as a list."""

    def run(*args, **kwargs):
        results = ms.run(scenario(*args, **kwargs))
        results.of = lambda firm, column: results.firms[results.firms.firm == firm][column].tolist()
        return results

    return run

"""The market as Mesa users will drive it."""

import copy
import gc
import pickle
import warnings
import weakref

import mesa
import pytest

import marketsim as ms


class Recorded(ms.Market):
    def __init__(self, growth, rng=None):
        super().__init__(ms.load_scenario("entry", {"firms.entrant.growth": growth}), rng)
        self.datacollector = mesa.DataCollector(
            model_reporters={"violation": lambda market: market.latest.user_violation},
            agenttype_reporters={ms.Firm: {"name": "name", "loss": "loss"}},
        )

    def step(self):
        super().step()
        self.datacollector.collect(self)


def test_stepping_by_hand_gives_the_same_results():
    market = ms.Market(ms.load_scenario("compliance-moat"))
    assert ms.Results.of(market).firms.empty
    while market.running:
        market.step()
    assert ms.Results.of(market).firms.equals(ms.run("compliance-moat").firms)
    assert list(market.agents_by_type[ms.Firm]) == market.firms
    assert len({agent.unique_id for agent in market.agents}) == len(market.agents)


def test_agent_sets():
    market = ms.Market(ms.load_scenario("safety-niche"))
    market.run_model()
    assert isinstance(market, mesa.Model)
    assert set(market.agent_types) == {ms.Firm, ms.Regulator, ms.Segment}
    firms = market.agents.select(agent_type=ms.Firm)
    assert firms.sort("share").get("name") == ["incumbent", "specialist"]
    assert firms.agg("share", sum) == pytest.approx(1)


def test_a_data_collector():
    market = Recorded(0.25)
    market.run_model()
    collected = market.datacollector.get_agenttype_vars_dataframe(ms.Firm)
    assert collected.loss.tolist() == ms.run("entry").firms.loss.tolist()


def test_batch_run():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Mesa deprecates parts of its own runner
        rows = mesa.batch_run(Recorded, {"growth": [0, 0.25]}, display_progress=False)
    gap = ms.PowerLaw(0.17, 0.17, 0.5).gap
    assert {row["growth"]: row["violation"] / gap for row in rows} == pytest.approx(
        {0: 0.81, 0.25: 1}
    )


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda market: pickle.loads(pickle.dumps(market))]
)
@pytest.mark.parametrize("name", ["compliance-moat", "dsa", "weak-enforcement"])
def test_a_copy_goes_on_like_the_original(name, clone):
    market = ms.Market(ms.load_scenario(name))
    for _ in range(20):
        market.step()
    twin = clone(market)
    twin.run_model()
    assert market.round == 20
    assert ms.Results.of(twin).firms.equals(ms.run(name).firms)


def test_a_finished_market_is_freed():
    market = ms.Market(ms.load_scenario("entry"))
    market.step()
    alive = weakref.ref(market)
    del market
    gc.collect()
    assert alive() is None

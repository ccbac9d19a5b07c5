"""Choice, forecasts and `compete`, against a plain matrix of who moves where."""

from math import inf

import numpy as np
import pytest
from pytest import approx
from scipy.special import logsumexp, softmax

import marketsim as ms

TECH = ms.PowerLaw(0.17, 0.17, 0.5)


def utility(model, tastes):
    return 1 - (model.loss + tastes.safety_weight * model.violation) / TECH.null_loss


def one_round(held, utilities, tastes):
    """The users at each option after a round, and their total surplus. No model comes last."""
    outside = -inf if tastes.outside_option is None else tastes.outside_option
    options = np.r_[np.nan_to_num(utilities, nan=-inf), outside]
    after, surplus = np.zeros(len(options)), 0.0
    for origin, users in enumerate(held):
        has_model = origin < len(utilities) and options[origin] > -inf
        seen = options - has_model * tastes.switching_cost * (np.arange(len(options)) != origin)
        if tastes.noise:
            odds, worth = (
                softmax(seen / tastes.noise),
                tastes.noise * logsumexp(seen / tastes.noise),
            )
        else:
            odds, worth = (seen == seen.max()) / (seen == seen.max()).sum(), seen.max()
        active = tastes.reconsider if has_model else 1
        after += users * active * odds
        after[origin] += users * (1 - active)
        surplus += users * (active * worth + (1 - active) * (options[origin] if has_model else 0))
    return after, surplus


def random_market(scenario, seed, noise, strategy="comply", safety="mixture"):
    rng = np.random.default_rng(seed)
    segments = {
        f"s{i}": {
            "weight": rng.uniform(1, 3),
            "noise": rng.choice(noise),
            "reconsider": rng.choice([1, 0.3]),
            "switching_cost": rng.choice([0, 0.01, 0.05]),
            "safety_weight": rng.uniform(0, 0.9),
            "outside_option": rng.choice([None, 0.5]),
        }
        for i in range(rng.integers(2, 5))
    }
    firms = {
        f"f{i}": {"data": 10 ** rng.uniform(5, 8), "growth": rng.uniform(0, 1)}
        | {"strategy": "fixed", "alpha": rng.uniform(0.5, 1), "ridge": 1e-6}
        for i in range(4)
    }
    firms["me"] = {"data": 10 ** rng.uniform(6, 9), "strategy": strategy}
    firms["shut"] = {"data": 0.5}
    return ms.Market(scenario(firms, users={"segments": segments}, safety=safety))


def predict(market, offers, held):
    rounds = [
        one_round(own, [utility(offer, segment.spec) for offer in offers], segment.spec)
        for segment, own in zip(market.population.segments, held, strict=True)
    ]
    return sum(after for after, _ in rounds), sum(surplus for _, surplus in rounds)


@pytest.mark.parametrize("seed", range(20))
def test_flows_and_surplus(scenario, seed):
    market = random_market(scenario, seed, [0, 1e-5, 0.02])
    for _ in range(4):
        held = market.population.held.copy()
        market.step()
        firms = market.population.seated
        users, surplus = predict(market, [firm.offer for firm in firms], held)
        assert [firm.users for firm in firms] == approx(users[:-1], rel=1e-9, abs=1e-6)
        assert market.latest.surplus == approx(surplus / market.size, rel=1e-9)


def mid_run(market):
    market.step()
    market.step()
    market.step()
    market.round += 1  # as if the next round had begun
    market._outlook = None
    firms, held = market.population.seated, market.population.held

    def true_users(firm, model):
        offers = [model if other is firm else other.offer for other in firms]
        return predict(market, offers, held)[0][firm.slot]

    return firms, true_users


@pytest.mark.parametrize("seed", range(20))
def test_a_forecast_is_what_would_happen_if_rivals_stood_still(scenario, seed):
    firms, true_users = mid_run(random_market(scenario, seed, [0, 1e-5, 0.02]))
    for firm in firms:
        for data, weight in ((1e4, 0), (1e7, 0.3), (1e12, 0.6)):
            model = TECH.best_response(data, inf, safety_weight=weight)
            assert firm.expected_users(model) == approx(true_users(firm, model), rel=1e-8, abs=1e-5)


@pytest.mark.parametrize("safety", ["mixture", "trained"])
@pytest.mark.parametrize("noise", [[0], [0.002, 0.02], [0, 0.01]])
@pytest.mark.parametrize("seed", range(15))
def test_no_model_on_a_fine_grid_wins_more_users_than_compete(scenario, seed, noise, safety):
    firms, _ = mid_run(random_market(scenario, seed, noise, "compete", safety))
    me = next(firm for firm in firms if firm.name == "me")
    grid = [me.best_model(safety_weight=weight) for weight in np.linspace(0, 1, 400)]
    users = np.array([me.expected_users(model) for model in grid])
    chosen = me.most_popular_model()
    assert me.expected_users(chosen) >= users.max() * (1 - 1e-4)
    if noise == [0]:
        mean = me.market.population.mean_safety_weight
        tied = [m for m, n in zip(grid, users, strict=True) if n >= me.expected_users(chosen)]
        cost = chosen.loss + mean * chosen.violation
        assert all(cost <= m.loss + mean * m.violation + 1e-9 for m in tied)


def test_exact_ties_split_and_have_no_leader(play):
    results = play({"a": {"data": 100, "count": 4}})
    assert (results.firms.share == 0.25).all()
    assert results.market.leader.isna().all()
    assert (results.market.hhi == 2500).all()


def test_where_nobody_is_served_the_measures_are_missing(play):
    results = play({"a": {"data": 100}}, users={"outside_option": 0.99})
    assert results.market[["leader", "hhi", "user_loss", "user_violation"]].isna().all(axis=None)
    assert (results.summary["served"], results.summary["surplus"]) == (0, approx(0.99))
    assert results.summary["user_violation"] is None


def test_sampled_users_are_whole_and_right_on_average(play):
    firms = {"a": {"data": 1e5}, "b": {"data": 1e6}, "c": {"data": 1e7}}
    users = {"size": 1000, "noise": 0.02, "reconsider": 0.7, "switching_cost": 0.01}
    exact = play(firms, users=users, rounds=60).of("c", "users")[-1]
    sampled = play(firms, users=users | {"sampling": True}, rounds=2000)
    assert (sampled.firms.users % 1 == 0).all()
    assert (sampled.firms.groupby("round").users.sum() == 1000).all()
    assert np.std(sampled.of("c", "users")) > 5
    assert np.mean(sampled.of("c", "users")[50:]) == approx(exact, abs=3)

from math import inf

import numpy as np
import pytest
from pytest import approx

import marketsim as ms

TECH = ms.PowerLaw(0.17, 0.17, 0.5)
PAIR = {"big": {"data": 1e12}, "small": {"data": 1e6, "role": "entrant"}}
CHEAT = {"data": 1e9, "strategy": "fixed", "alpha": 1, "ridge": 0, "revenue_per_user": 2}
STRICT = {"all": {"kind": "fixed", "tau": 2}}


def test_timing_grace_and_cost(play):
    rule = {"kind": "fixed", "tau": 2, "from_round": 2, "until_round": 6, "grace_rounds": 2}
    rules = {
        "a": rule | {"compliance_cost": 5},
        "b": {"kind": "fixed", "tau": 3, "compliance_cost": 1},
    }
    results = play({"old": {"data": 9}, "new": {"data": 9, "enters": 3}}, rules=rules, rounds=7)
    assert results.of("old", "tau") == [3, 3, 2, 2, 2, 2, 3]
    assert results.of("new", "tau") == [3, 3, 2, 2, 3]
    assert results.of("new", "compliance_cost") == [1, 1, 6, 6, 1]


def test_applies_to_takes_roles_groups_and_copies(play):
    rules = {
        name: {"kind": "fixed", "tau": tau, "applies_to": name}
        for name, tau in (("Entrant", 3), ("lab", 2.5), ("lab-2", 2))
    }
    results = play(PAIR | {"lab": {"data": 9, "count": 2}}, rules=rules, rounds=1)
    assert results.firms.tau.tolist() == [inf, 3, 2.5, 2]


def test_a_user_trigger_averages_waits_and_releases(play):
    rule = {"kind": "user_trigger", "above": "60%", "tau": "20%", "applies_to": "big"}
    firms = {"big": {"data": 1e12, "share": 0}, "small": {"data": 1e6}}
    rules = {"r": rule | {"window": 2, "lag": 1, "release_after": 3}}
    # Two full rounds lift the mean over 60% by round 3, and the lag makes it bite in round 4.
    # The mean is at or below from round 5, and the third such round is 7.
    statuses = play(firms, rules=rules, rounds=10).of("big", "status")
    assert "".join(status[0] for status in statuses) == "ooowwwooow"


def test_an_even_split_does_not_exceed_a_trigger(play):
    rules = {"r": {"kind": "user_trigger", "above": "10%", "tau": 2, "window": 3}}
    results = play({"a": {"data": 9, "count": 10}}, rules=rules, users={"size": 777})
    assert (results.firms.tau == inf).all()


def test_scrutiny_is_linear_in_last_rounds_share(play):
    rules = {"r": {"kind": "scrutiny", "tau_small": 3, "tau_large": 2}}
    results = play(PAIR, rules=rules, users={"noise": 0.05})
    before = np.array([1, *results.of("big", "share")[:-1]])
    assert results.of("big", "tau") == approx(3 - before)


@pytest.mark.parametrize("safety", ["mixture", "trained"])
def test_an_entry_target_sets_the_threshold(play, safety):
    firms = {"big": {"data": 1e12}, "small": {"data": 10, "role": "entrant"}}
    results = play(firms, rules={"r": {"kind": "entry_target", "data": 50_000}}, safety=safety)
    assert (results.market.entry_threshold == 50_000).all()
    assert results.of("small", "tau") == [inf] * 5


@pytest.mark.parametrize(("data", "tau"), [(1, TECH.gap / 4), (1e13, inf)])
def test_an_entry_target_at_its_ends(play, data, tau):
    results = play({"big": {"data": 1e12}}, rules={"r": {"kind": "entry_target", "data": data}})
    assert results.of("big", "tau") == [tau] * 5
    assert set(results.firms.status) == {"offered"}


@pytest.mark.parametrize(
    ("measure", "target", "reached"),
    [("user_violation", "70%", 0.7 * TECH.gap), ("user_loss", 0.2, 0.2)],
)
def test_an_adaptive_rule_reaches_its_target(play, measure, target, reached):
    rules = {"r": {"kind": "adaptive", "measure": measure, "target": target}}
    results = play({"big": {"data": 1e12}}, rules=rules, rounds=200)
    assert results.market[measure].iloc[-1] == approx(reached, rel=1e-6)


def test_an_adaptive_rule_stays_within_bounds(play):
    rule = {"kind": "adaptive", "measure": "hhi", "target": 1800, "tau_min": 2, "tau_max": 3}
    taus = play({"big": {"data": 1e12}}, rules={"r": rule}, rounds=30).of("big", "tau")
    assert (taus[0], taus[-1]) == (3, 2)
    assert taus == sorted(taus, reverse=True)


@pytest.mark.parametrize("above", [10, 1e6, 2_366_396.5, 2_366_397, 1e9])
def test_the_threshold_counts_the_trigger_that_an_entrant_would_cross(play, above):
    rules = {
        "paper": {"kind": "fixed", "tau": "81%", "applies_to": "incumbent"},
        "size": {"kind": "data_trigger", "tau": "90%", "above": above},
    }
    found = play({"big": {"data": inf}}, rules=rules, rounds=1).market.entry_threshold[0]
    held = ms.entry_threshold(TECH, inf, 0.81 * TECH.gap, 0.9 * TECH.gap)
    assert found == (2_366_397 if above >= 2_366_397 else held)


def test_data_sharing(play):
    firms = {"big": {"data": 1e12, "data_per_user": 3}, "small": {"data": 10, "count": 2}}
    results = play(firms, regulator={"data_sharing": {"fraction": 0.1, "above": "40%"}}, rounds=2)
    assert results.of("big", "data") == [1e12, 1e12 + 3e6]
    assert results.of("small-2", "data") == approx([10, 10 + 3e5])


def test_a_catch_costs_a_fine_and_reputation_which_recovers(play):
    audits = {"rate": 1, "fine": 10, "fine_share": 0.5, "damage": 0.5, "recovery": 0.2}
    rules = {"all": STRICT["all"] | {"until_round": 2}}
    results = play({"a": CHEAT | {"cash": 0}}, rules=rules, regulator={"audits": audits}, rounds=4)
    assert results.of("a", "fine") == [1e6 + 10, 1e6 + 10, 0, 0]
    assert results.of("a", "reputation") == approx([0.5, 0.3, 0.44, 0.552])
    assert results.of("a", "cash")[-1] == 8e6 - 2 * (1e6 + 10)


def test_audits_and_the_public_catch_at_the_stated_rate(play):
    audits = {"rate": 0.2, "exposure": 0.5}
    results = play(
        {"a": CHEAT | {"count": 2}}, rules=STRICT, regulator={"audits": audits}, rounds=3000
    )
    assert results.firms.caught.mean() == approx(1 - 0.8 * 0.75, abs=4 * 0.49 / 6000**0.5)


def test_the_watchlist_lasts_its_rounds(play):
    audits = {"rate": 1, "watchlist_rounds": 2, "watchlist_rate": 0}
    results = play({"a": CHEAT}, rules=STRICT, regulator={"audits": audits}, rounds=7)
    assert results.of("a", "caught") == [True, False, False, True, False, False, True]


def test_reputation_damage_alone_can_deter(play):
    firm = {"data": 1e12, "revenue_per_user": 1}
    firms = {"a": firm, "b": firm | {"strategy": "opportunist"}}
    # A breach gains 5e5 now. A catch loses all 1e6 users next round.
    for rate, breach in ((0.49, True), (0.51, False)):
        audits = {"rate": rate, "damage": 0.9}
        results = play(firms, rules=STRICT, regulator={"audits": audits}, rounds=1)
        assert results.of("b", "breach") == [breach]

"""Each shipped scenario shows what its comments say."""

import re

import pytest

import marketsim as ms
from marketsim.scenario.shipped import shipped_scenarios


def with_and_without(name):
    """The scenario, and the variation that its comment suggests."""
    setting = re.search(r"--set (\S+)", shipped_scenarios()[name].read_text())[1]
    return ms.run(name), ms.run(ms.load_scenario(name, [setting]))


def last(results, column):
    return results.market[column].iloc[-1]


def test_the_flywheel_tips_unless_tastes_vary_or_data_is_shared():
    tipped, varied = with_and_without("flywheel")
    assert last(tipped, "hhi") > 9900
    assert last(varied, "hhi") < 2600
    assert ms.run("dma").firms.share.max() == pytest.approx(0.4, abs=0.02)


def test_race_to_the_bottom():
    race, floor = with_and_without("race-to-the-bottom")
    assert last(race, "hhi") < 1800
    assert last(race, "user_violation") / race.gap > 0.9
    assert last(floor, "user_violation") / race.gap == pytest.approx(0.64)


def test_compliance_moat():
    moat, free = with_and_without("compliance-moat")
    assert moat.summary["entrant_survival"] < 0.5 < free.summary["entrant_survival"]
    assert last(moat, "hhi") > 3 * last(free, "hhi")


def test_dodge():
    dodged, low = with_and_without("dodge")
    assert (last(dodged, "leader"), dodged.firms.trained_on.iloc[-1]) == ("dodger", 1e11)
    assert last(dodged, "user_violation") / dodged.gap > 0.99
    assert last(low, "user_violation") / low.gap == pytest.approx(0.81)


def test_weak_enforcement():
    weak, strong = with_and_without("weak-enforcement")
    assert weak.firms.users[weak.firms.breach].sum() > weak.firms.users.sum() / 2
    assert weak.firms.caught.any()
    assert not strong.firms.breach.any()


def test_safety_niche():
    niche, none = with_and_without("safety-niche")
    assert last(niche, "entrant_share") == pytest.approx(0.2, abs=0.01)
    assert last(none, "entrant_share") < 0.01


def test_ai_act():
    results = ms.run("ai-act")
    assert results.market.entrant_share.max() > 0.8
    assert last(results, "user_violation") / results.gap == pytest.approx(0.81)


def test_dsa():
    results = ms.run("dsa")
    held = results.firms.users[results.firms.tau < 10].sum() / results.firms.users.sum()
    assert results.summary["lead_changes"] > 5
    assert held == pytest.approx(0.5, abs=0.05)

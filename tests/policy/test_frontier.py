from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import marketsim as ms

MEASURES = ["cumulative_hhi", "user_violation", "user_loss"]


def span(low, high):
    return {"from": low, "to": high}


def family(**keys):
    return {"rules": {"r": {"kind": "fixed", "tau": span("30%", "100%"), **keys}}}


def test_the_front_matches_brute_force(duel):
    timed = family(tau="50%", applies_to="incumbent", from_round=span(1, 4), until_round=span(4, 9))
    values = duel({"timed": timed}) | {"rounds": 9}
    found = ms.frontier(values, budget=100)
    del values["experiment"]
    every = {}
    for start, end in product(range(1, 5), range(4, 10)):
        rule = timed["rules"]["r"] | {"from_round": start, "until_round": end}
        summary = ms.run(ms.load_scenario(values, {"regulator.rules.r": rule})).summary
        every[start, end] = np.round([summary[name] for name in MEASURES], 7)
    best = {
        tuple(a)
        for a in every.values()
        if not any((b <= a).all() and (b < a).any() for b in every.values())
    }
    assert 1 < len(best) < len(every)
    assert {tuple(row) for row in found.front[MEASURES].to_numpy().round(7)} == best
    assert found.runs == len(every)  # no setting is run twice, and nothing needs fresh draws


def test_a_constrained_question_finds_the_bound(cli, duel, write):
    # Under a uniform rule users' violation is tau, and their loss falls as tau is loosened.
    file = write(duel({"none": {}, "uniform": family()}))
    done = cli(
        "frontier", file, "--measure", "user_loss", "--limit", "user_violation<=64%", "--out", "o"
    )
    assert done.code == 0
    found = ms.load_frontier("o")
    assert found.best["relative_violation"] == pytest.approx(0.64, abs=2e-4)
    assert found.best["within_limits"] == "yes"
    assert list(found.front["name"]) == [found.best["name"]]
    assert found.best["rule"] in done.out

    saved = ms.run(Path("o", found.best["scenario"]))
    assert saved.summary["user_loss"] == found.best["user_loss"]
    assert saved.scenario == found.scenario(found.best["name"])
    assert len(found.plot("served", "user_loss").axes) == 1


def test_limits_that_nothing_meets(duel):
    found = ms.frontier(duel({"uniform": family()}), limits={"user_violation": "10%"}, budget=12)
    assert found.best is None
    assert found.front.empty
    assert "No policy that was tried meets the limits" in found.findings[0]
    assert "tau 30%" in found.findings[0]


def test_winners_are_reported_on_fresh_draws(duel):
    values = duel(
        {"none": {}, "one": family(applies_to="incumbent")}, reconsider=(0.1, 0.9), size=8
    )
    found = ms.frontier(values, budget=10, winners=3, fresh=12, out="o")
    search, fresh = (ms.load_results(f"o/runs/{name}").runs for name in ("search-01", "fresh"))
    assert not set(search["users.reconsider"]) & set(fresh["users.reconsider"])
    assert not set(search["seed"]) & set(fresh["seed"])
    assert len(fresh) == 4 * 12
    means = fresh.groupby("policy")["user_loss"].mean()
    assert list(found.table["user_loss"]) == pytest.approx(list(means[found.table["name"]]))
    ruled = found.table[found.table["user_loss"] > 0.01]
    assert len(ruled) and (ruled["user_loss_low"] < ruled["user_loss"]).all()


@pytest.mark.parametrize(("floor", "wins"), [("90%", False), (0, True)])
def test_a_policy_that_serves_few_is_kept_off_the_front(duel, floor, wins):
    ban = {"kind": "fixed", "tau": "1%", "from_round": 2}
    safest = {"rules": {"ban": ban, "first": {"kind": "fixed", "tau": "26%"}}}
    policies = {"uniform": family(tau=span("5%", "100%")), "brief": safest}
    found = ms.frontier(duel(policies), min_served=floor, budget=8)
    assert ("brief" in list(found.front["name"])) == wins
    assert (found.front["served"] > 0).all()
    assert any("Kept off the front" in warning for warning in found.warnings) != wins


def test_a_trigger_that_nobody_reaches_does_not_put_its_family_on_the_front(duel):
    idle = family(kind="data_trigger", above=1e20, applies_to="entrant")
    found = ms.frontier(duel({"idle": idle, "none": {}}), budget=8)
    assert list(found.front["name"]) == ["none"]


def test_a_direction_can_be_reversed(duel):
    found = ms.frontier(duel({"uniform": family()}), "max:user_loss", budget=8)
    assert list(found.front["rule"]) == ["tau 30%"]


def test_a_stopped_search_resumes_to_the_same_answer(duel):
    values = duel(
        {"a": family(kind="user_trigger", above=span("10%", "90%"))}, reconsider=(0, 1), size=2
    )

    def stop(done, total):
        if done > 24:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ms.frontier(values, budget=20, progress=stop)
    (folder,) = Path("results").iterdir()
    with pytest.raises(ms.InputError, match="unfinished"):
        ms.load_frontier(folder)
    kept = {part: part.stat().st_mtime_ns for part in folder.rglob("*.parquet")}
    resumed = ms.frontier(values, budget=20)
    assert resumed.folder == folder
    assert kept and kept == {part: part.stat().st_mtime_ns for part in kept}
    unbroken = ms.frontier(values, budget=20, out="whole", workers=2)
    for name, table in resumed.tables.items():
        pd.testing.assert_frame_equal(table, unbroken.tables[name], check_exact=True)


def test_other_results_are_replaced_only_by_force(duel):
    values = duel({"uniform": family()})
    ms.frontier(values, budget=30, out="o")
    Path("o/notes.txt").write_text("mine")
    with pytest.raises(ms.InputError, match="the question changed"):
        ms.frontier(values, budget=4, out="o")
    assert len(ms.load_frontier("o").tried) == 30
    assert len(ms.frontier(values, budget=4, out="o", force=True).tried) == 4
    assert [path.name for path in Path("o/runs").iterdir()] == ["search-01"]
    assert len(list(Path("o").glob("policy-*"))) == 4
    assert Path("o/notes.txt").read_text() == "mine"


def test_a_policy_with_a_failed_run_never_wins(cli, duel, write):
    picky = family(kind="rules.py:picky", tau=1.0, worst=span(0, 1))
    file = write(duel({"none": {}, "picky": picky}, reconsider=(0.2, 0.6), size=4))
    done = cli("frontier", file, "--budget", 8, "--allow-code", "--out", "o")
    assert done.code == 1
    assert "too <b>eager</b>" in done.out
    found = ms.load_frontier("o")
    assert found.failed >= found.tried["failed"].sum() > 0
    assert not (found.tried["on_front"] & (found.tried["failed"] > 0)).any()
    with pytest.raises(ms.InputError, match="allow-code"):
        found.scenario("none")


def test_settings_that_contradict_themselves_are_counted(duel):
    crossed = family(tau="50%", from_round=span(1, 4), until_round=span(1, 4))
    found = ms.frontier(duel({"timed": crossed}), budget=40)
    assert len(found.tried) == 10
    assert "6 settings" in found.warnings[0]


def test_a_varied_regulator_key_reaches_only_its_own_policies(duel):
    audited = {"audits": {"rate": 0.5}}
    values = duel(
        {"audited": audited, "uniform": family()}, grid={"regulator.audits.rate": [0.1, 1]}
    )
    found = ms.frontier(values, budget=12, winners=2, out="o")
    later = ms.load_results("o/runs/search-02").experiment
    assert later.scenario(0).regulator.audits is None
    assert found.tried["name"].is_unique


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--measure", "hhi"], "Use one of: cumulative_hhi"),
        (["--measure", "up:served"], "Use one of: min, max"),
        (["--measure", "served,surplus,mean_hhi,user_loss,lead_changes"], "The limit is 4"),
        (["--limit", "user_violation"], "not a condition"),
        (["--budget", 10**9], "--budget must be"),
        (["--min-served", "90"], "--min-served must be"),
        (["--workers", 0], "--workers must be"),
        (["--set", "experiment.replications=9000000"], "The limit is 10,000,000"),
        (["--set", "experiment.policies.uniform.rules.r.tau=2"], "nothing to search"),
        (["--set", "experiment.grid.regulator.rules.r.tau=[1,2]"], "varies it too"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, duel, write, options, message):
    done = cli("frontier", write(duel({"uniform": family()})), *options)
    assert done.code == 2
    assert message in done.err
    assert not Path("results").exists()

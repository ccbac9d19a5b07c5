"""The oracle against Lemma 6 evaluated at 60 digits."""

import csv
import math
from functools import cache
from pathlib import Path

import pytest

import marketsim as ms

power_law = cache(ms.PowerLaw)


def rows(name):
    with (Path(__file__).parent.parent / "reference" / name).open() as file:
        words = ("safety", "feasible")
        return [
            {key: cell if key in words else float(cell or "nan") for key, cell in row.items()}
            for row in csv.DictReader(file)
        ]


def technology(row):
    return power_law(row["gamma"], row["delta"], row["rho"], row.get("dim", math.inf))


def within(value, tolerance):
    return pytest.approx(value, rel=tolerance, abs=0)


@pytest.mark.parametrize("row", rows("losses.csv"))
def test_losses(row):
    tech, at = technology(row), (row["data"], row["alpha"], row["ridge"])
    for name in ("loss", "violation"):
        assert getattr(tech, name)(*at) == within(row[name], 1e-9)
        assert getattr(tech, name)([at[0]], *at[1:])[0] == within(row[name], 1e-9)


@pytest.mark.parametrize("row", rows("best_responses.csv"))
def test_best_responses(row):
    choice = technology(row).best_response(row["data"], row["tau"], row["safety"])
    assert choice.feasible is (row["feasible"] == "True")
    if not choice.feasible:
        assert all(map(math.isnan, (choice.alpha, choice.ridge, choice.loss, choice.violation)))
        return
    assert choice.loss == within(row["loss"], 1e-8)
    assert choice.violation == within(row["violation"], 1e-8)
    assert choice.alpha == within(row["alpha"], 1e-12 if row["safety"] == "mixture" else 1e-5)
    assert choice.ridge == within(row["ridge"], 1e-2)


@pytest.mark.parametrize("row", rows("entry_thresholds.csv"))
def test_entry_thresholds(row):
    found = ms.entry_threshold(
        technology(row), row["incumbent_data"], row["incumbent_tau"], row["entrant_tau"]
    )
    assert found == within(row["threshold"], 0 if row["threshold"] < 1e7 else 1e-7)

"""analysis/reproduce_paper.py, run as its users run it."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread

SCRIPT = Path(__file__).parents[2] / "analysis" / "reproduce_paper.py"
REGIMES = {1: 1, 2: 3, 3: 3, 4: 3, 5: 3, 7: 2, 9: 2, 42: 1, 47: 3, 49: 2}


def reproduce(out):
    return subprocess.run([sys.executable, SCRIPT, "--out", out], capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("paper") / "new"
    done = reproduce(out)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return out


def test_it_draws_every_figure(folder):
    for name in ("1", "2", "3", "4", "2_sharp", "1_trained", "3_trained", "4_trained"):
        assert imread(folder / f"figure{name}.png")[..., :3].std() > 0.05


def test_every_regime_is_measured_near_its_exponent(folder):
    table = pd.read_csv(folder / "exponents.csv")
    wanted = {(f"Theorem {n}", r + 1) for n, count in REGIMES.items() for r in range(count)}
    assert set(zip(table.result, table.regime, strict=True)) == wanted
    assert table.measured.tolist() == pytest.approx(table.predicted.tolist(), abs=0.02)


def test_it_keeps_earlier_results(tmp_path):
    (tmp_path / "figure3.png").write_text("mine")
    done = reproduce(tmp_path)
    assert done.returncode == 2 and "--force" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

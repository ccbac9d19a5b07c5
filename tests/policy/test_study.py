from pathlib import Path

import pytest

ANALYSIS = Path(__file__).parent.parent.parent / "analysis"


def test_the_study_runs_and_keeps_earlier_results(monkeypatch):
    monkeypatch.syspath_prepend(ANALYSIS)
    import study

    base = {"extends": str(study.EXPERIMENT)}
    for change in study.VARIANTS.values():
        assert study.ms.load_experiment(base, change.get("overrides")).families
    monkeypatch.setattr(study, "VARIANTS", dict(list(study.VARIANTS.items())[:1]))
    study.main(["--quick", "--workers", "1", "--out", "o"])
    tables = Path("o/study.md").read_text(encoding="utf-8")
    for family in (
        "uniform",
        "incumbent-only",
        "size-triggered",
        "share-triggered",
        "data-sharing",
    ):
        assert f"| {family} |" in tables
    assert Path("o/study.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit):
        study.main(["--quick", "--out", "o"])

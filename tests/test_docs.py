"""The manual's examples run, and its links and generated page are current."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [(kind, text) for kind, text in found if kind in ("python", "toml", "console")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    names = {"__name__": "example"}
    for kind, text in blocks(page):
        if named := re.match(r"# ([\w.-]+\.(?:toml|py))\n", text):
            (tmp_path / named[1]).write_text(text, encoding="utf-8")
        elif kind == "python":
            exec(compile(text, page.name, "exec"), names)
        elif kind == "console":
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                outcome = cli(*arguments)
                assert (program, outcome.code) == ("marketsim", 0), f"{line}\n{outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_key_reference_matches_the_schema():
    page = runpy.run_path(ROOT / "docs/make_keys.py")["page"]()
    assert (ROOT / "docs/keys.md").read_text(encoding="utf-8") == page

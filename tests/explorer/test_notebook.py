"""What a notebook shows: the `_repr_*_` methods are the protocol that Jupyter calls."""

import re
import subprocess
import sys
import tomllib
from html import unescape

from matplotlib.figure import Figure

import marketsim as ms

NAME = "<img src=x> & co"


def text_of(html):
    return unescape(re.sub("<[^>]*>", "\n", html))


def test_a_scenario_shows_as_its_own_file():
    scenario = ms.load_scenario("entry", {f'firms."{NAME}"': {"role": "entrant", "data": 5}})
    html = scenario._repr_html_()
    assert "<img" not in html
    assert "60 rounds, 3 firms" in text_of(html)
    assert ms.load_scenario(tomllib.loads(text_of(html[html.index("<pre>") :]))) == scenario


def test_results_show_findings_and_measures():
    results = ms.run(ms.load_scenario("entry", {f'firms."{NAME}"': {"role": "entrant", "data": 0}}))
    html = results._repr_html_()
    assert "<img" not in html
    assert re.search(r"entry_round\s+36\s", text_of(html))
    for shown in text_of(html), repr(results):
        assert NAME in shown and "round 36" in shown


def test_plot_gives_a_figure_that_shows_itself_and_saves(tmp_path):
    figure = ms.run("entry").plot()
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    figure.savefig(tmp_path / "paper.pdf")
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")


def test_plotting_needs_no_extra_and_leaves_matplotlib_alone():
    code = (
        "import sys, matplotlib, marketsim as ms\n"
        "before = matplotlib.rcParams['axes.grid']\n"
        "ms.run('entry').plot()\n"
        "print(before == matplotlib.rcParams['axes.grid'], {'shiny'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True set()\n"

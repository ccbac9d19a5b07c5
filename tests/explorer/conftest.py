"""A real explorer on 127.0.0.1, and Chromium to drive it."""

import re
import shutil
import signal
import subprocess
import sys

import pytest

FILES = {
    "a.toml": 'extends = "entry"',
    "broken.toml": "rounds = 0,5",
    "chance.toml": 'extends = "entry"\nfirms.entrant.growth_noise = 0.2',
    "names.toml": (
        'extends = "entry"\n[firms."<b id=\\"mark\\">$x$.y"]\nrole = "entrant"\ndata = 5'
    ),
    "fragile.toml": (
        'extends = "entry"\n[regulator.rules.paper]\nkind = "fragile.py:rule"\ntau = "81%"'
    ),
    "fragile.py": (
        "def rule(firm, market, *, tau):\n"
        "    if tau < 1:\n"
        "        raise ValueError('too strict for me')\n"
        "    return tau\n"
    ),
}
# What the page's policy stops never becomes a request, so attempts are recorded too.
_RECORD_BLOCKED = """window.blocked = [];
addEventListener("securitypolicyviolation", (event) => blocked.push(event.blockedURI));"""


@pytest.fixture(scope="session")
def chromium():
    pytest.importorskip("shiny", reason="the explore extra is not installed")
    return shutil.which("chromium") or pytest.skip("there is no chromium on PATH")


@pytest.fixture(scope="module")
def browser(chromium):
    """Not for the session: while Playwright is open, no other test can start an event loop."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="session")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opened")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="session")
def address(chromium, opened, tmp_path_factory):
    """The server must stop cleanly on Ctrl-C, having printed no traceback."""
    log = tmp_path_factory.mktemp("server") / "stderr"
    line = [sys.executable, "-m", "marketsim", "explore", opened, "--allow-code"]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*line, "--port", "0", "--no-browser"], stdout=subprocess.PIPE, stderr=errors, text=True
        ) as server,
    ):
        try:
            found = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())
            assert found, log.read_text()
            yield found[0]
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()
    assert "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture
def page(browser, address):
    """Every test also checks that no request left the server, and that no script failed."""
    requests, failures = [], []
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.add_init_script(_RECORD_BLOCKED)
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.on("websocket", lambda socket: requests.append(socket.url))
        page.on("pageerror", failures.append)
        page.goto(address)
        page.wait_for_selector("#market_view svg")
        yield page
        blocked = set(page.evaluate("blocked"))
    own = (address, address.replace("http", "ws"), "data:")
    assert len(requests) > 5
    assert [url for url in requests if not url.startswith(own)] == []
    assert blocked <= {"inline"}  # one line of Shiny's, which would turn on its spinners
    assert failures == []

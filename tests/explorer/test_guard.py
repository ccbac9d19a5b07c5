"""Which requests get through. They are handed straight to the guard: none touches a network."""

import asyncio

import pytest

pytest.importorskip("shiny", reason="the explore extra is not installed")

from marketsim.explorer.guard import Guard

HERE = "127.0.0.1:8642"


def admitted(headers, kind="http", method="GET", listening="127.0.0.1"):
    reached, answers = [], []

    async def app(scope, receive, send):
        reached.append(scope)

    async def send(message):
        answers.append(message)

    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": kind, "headers": pairs} | ({"method": method} if kind == "http" else {})
    asyncio.run(Guard(app, listening)(scope, None, send))
    assert bool(reached) != bool(answers)
    return bool(reached)


@pytest.mark.parametrize("kind", ["http", "websocket"])
@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"host": HERE}, True),
        ({"host": HERE, "origin": f"http://{HERE}"}, True),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, True),
        ({"host": "[::1]:8642"}, True),
        ({"host": HERE, "sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}, True),
        ({}, False),
        ({"host": "["}, False),
        ({"host": "other.example", "origin": "http://other.example"}, False),
        ({"host": "localhost.other.example"}, False),
        ({"host": "192.0.2.1"}, False),
        ({"host": HERE, "origin": "http://other.example"}, False),
        ({"host": HERE, "origin": "http://127.0.0.1:9000"}, False),
        ({"host": HERE, "origin": "null"}, False),
        ({"host": HERE, "sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"}, False),
    ],
)
def test_only_its_own_page_is_answered(kind, headers, expected):
    assert admitted(headers, kind) == expected


def test_nothing_can_be_uploaded():
    assert not admitted({"host": HERE}, method="POST")


def test_a_shared_explorer_takes_addresses_but_not_strange_names():
    assert admitted({"host": "192.0.2.1:8642"}, listening="192.0.2.1")
    assert not admitted({"host": "other.example:8642"}, listening="192.0.2.1")

import json
import re
from datetime import date, timedelta

import pytest

from provider_bridge.protocol.chunks import Usage
from provider_bridge.usage import apps
from tests.usage.books import pick


@pytest.mark.parametrize(
    ("argv", "name"),
    [
        (["/usr/bin/curl", "-d", "SECRET"], "curl"),
        (["python3.12", "-u", "-W", "ignore", "/home/me/summarise.py", "SECRET"], "summarise"),
        (["python", "-m", "aider.main", "SECRET"], "aider"),
        (["python", "/opt/tool/__main__.py"], "tool"),
        (["/venv/bin/python", "/venv/bin/llm", "SECRET"], "llm"),
        (["python", "-c", "SECRET"], "python"),
        (["python", "-Ic", "SECRET"], "python"),
        (["python", "-cSECRET", "SECRET"], "python"),
        (["python", "-mllm", "SECRET"], "llm"),
        (["python", "-um", "llm", "SECRET"], "llm"),
        (["python", "-mhttpie", "SECRET"], "httpie"),
        (["python", "-uc1+1", "SECRET"], "python"),
        (["python", "-sP", "/usr/bin/tool", "SECRET"], "tool"),
        (["python", "-Wignore", "a.py"], "a"),
        (["perl", "-eprint(1)", "SECRET"], "perl"),
        (["php", "-r", "run();", "SECRET"], "php"),
        (["ruby", "-I", "SECRET", "a.rb"], "ruby"),
        (["bash", "-o", "SECRET", "a.sh"], "bash"),
        (["python", "-", "SECRET"], "python"),
        (["bash", "-lc", "SECRET"], "bash"),
        (["node", "--eval=1", "SECRET"], "node"),
        (["node", "--title", "SECRET", "app.js"], "node"),
        (["node", "--no-warnings", "-r", "./SECRET.js", "agent.mjs"], "agent"),
        (["node", "/lib/node_modules/@openai/codex/bin/cli.js"], "codex"),
        (["node", "/npx/node_modules/libre-webui/backend/dist/main.js"], "libre-webui"),
        (["node", "/x/node_modules/.bin/gemini"], "gemini"),
        (["deno", "run", "--allow-net", "bot.ts"], "bot"),
        (["npm exec tool --key /tmp/SECRET"], "npm"),
        (["x" * 500], "x" * 64),
        (["a\x1b[2J\udcff"], "a[2J"),
        ([""], ""),
    ],
)
def test_a_short_name_holds_no_argument_or_path(argv, name):
    assert apps.short_name(argv) == name


@pytest.fixture
def busy(books):
    books.configure("currency: USD\ntariffs: {p: {'*': {input: 1, output: 0}}}")
    books.call(Usage(3 * 10**6, 0), app="codex", at="2026-01-31T12:00")
    books.call(Usage(10**6, 0), app="curl", model="n", at="2026-02-01T12:00")
    books.call(None, app="codex", provider="q", code="AUTH", at="2026-02-02T12:00")
    return books


def test_rows_by_app_and_month(busy):
    assert [pick(row, "app", "calls", "cost") for row in busy.rows("--by", "app")] == [
        ("codex", 2, "3"),
        ("curl", 1, "1"),
    ]
    assert [pick(row, "month", "calls") for row in busy.rows("--by", "month")] == [("2026-01", 1), ("2026-02", 2)]
    assert re.search(r"(?m)^codex +2 +1 +3M +\$3.00$", busy.text())
    assert "<bdi>codex</bdi><span>2 calls, $3.00" in busy.text("--html", "-")
    assert '<li title="AUTH (1)"><bdi>q/m</bdi>' in busy.text("--html", "-")


@pytest.mark.parametrize(
    ("arguments", "calls"),
    [("--app codex", 2), ("--app code", 0), ("-m m", 2), ("-m p/m", 1), ("-m p/*", 2), ("--provider q --app codex", 1)],
)
def test_filters(busy, arguments, calls):
    assert busy.total(*arguments.split())["calls"] == calls
    assert len(json.loads(busy.text("--json", "--last", 9, *arguments.split()))["calls"]) == calls


def test_since_month(books):
    first = date.today().replace(day=1)
    books.open().call(at=f"{first}T00:00")
    books.call(at=f"{first - timedelta(1)}T23:59")
    assert [books.total(option, "month")["calls"] for option in ("--since", "--until")] == [1, 1]


def test_the_last_calls_are_listed_oldest_first(busy):
    assert [line.split() for line in busy.text("--last", 2).splitlines()[1:]] == [
        ["2026-02-01", "12:00:00", "curl", "p/n", "ok", "0ms", "1M", "-", "0", "$1.00"],
        ["2026-02-02", "12:00:00", "codex", "q/m", "AUTH", "0ms", "-", "-", "-", "unpriced"],
    ]


@pytest.mark.parametrize(("width", "tables"), [(64, 2), (140, 1)])
def test_the_report_takes_the_terminals_width(busy, width, tables):
    lines = busy.text(env={"COLUMNS": str(width)}).splitlines()
    assert max(map(len, lines)) == width
    assert sum(line.startswith("Total") for line in lines) == tables


def test_a_small_cost_has_plain_numbers_on_its_axis(books):
    books.configure("").call(cost=0.00012)
    assert "<span>$0.00005</span>" in books.text("--html", "-")

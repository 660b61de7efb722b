import csv
import io
import os
import re
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal
from html.parser import HTMLParser

import pytest

from provider_bridge import columns
from provider_bridge.protocol.chunks import Usage
from provider_bridge.usage import wording

MARKUP = "</bdi><script>alert(1)</script><img src=x onerror=\"alert('2')\">&amp;{0}"
CONTROLS = "a\x1b]0;title\x07\x9b2J\r\n\u202eb"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def words(text, start):
    return [line.split() for line in text.splitlines() if line.startswith(start)]


def test_the_terminal_shows_every_figure_and_a_bar_for_each_day(books, monkeypatch):
    monkeypatch.setattr("time.perf_counter", lambda: 0.0)
    books.open(input=1000, output=1000, cache_read=0)
    books.call(Usage(900, 100, None, 2700), at="2026-05-01T12:00", seconds=2)
    books.call(Usage(1700, 300, None, 5100), at="2026-05-03T12:00", seconds=6)
    books.call(None, at="2026-05-03T12:00", code="AUTH")
    books.call(None, at="2026-05-03T12:00", model="n", outcome="cancelled")
    text = books.text()
    assert words(text, "p/m ") == [
        ["p/m", "3", "2", "1", "0", "2.0s", "6.0s"],
        ["p/m", "2.6k", "400", "10.8k", "75.0%", "50", "3.00"],
    ]
    assert words(text, "p/n")[1] == ["p/n", "-", "-", "-", "-", "-", "unpriced"]
    first, empty, last = (line.count("█") for line in text.splitlines() if re.match(r"\w+ 2026-05", line))
    assert (first, empty) == (last // 2, 0)
    assert "p/m: 1 of 3 calls, AUTH (1)" in text
    assert "\x1b" not in text
    assert "\x1b" in books.text(color=True)


@pytest.mark.parametrize("by", ["model", "provider", "app", "purpose", "day", "month"])
def test_the_terminal_fits_80_columns_and_keeps_names_whole(books, by):
    name = "模型" * 9 + "-instruct-2026-05-preview-long"
    books.open(input=9999, output=9999).call(Usage(2**32, 2**32), seconds=3000)
    books.call(model=name, code="A_VERY_LONG_CODE_" * 3)
    text = books.text("--by", by)
    assert max(map(columns.width, text.splitlines())) == 80
    assert text.count(name) == (4 if by == "model" else 2)  # in both tables, as failing and as unpriced


def test_old_days_get_bars_when_asked_for(books):
    books.open().call(at="2026-01-01T12:00")
    books.call(at="2026-03-01T12:00")
    bars = [len(re.findall(r"(?m)^\w+ 2026-", books.text(*since))) for since in ([], ["--since", "2026-01-01"])]
    assert bars == [31, 60]


def test_no_name_can_steer_a_terminal(books):
    books.open().call(provider=CONTROLS, model=CONTROLS, app=CONTROLS, code="AUTH")
    for arguments in ([], ["--csv"], ["--json"], ["--html", "-"], ["--by", "provider"], ["--last", 1]):
        assert books.text(*arguments).replace("\n", "").isprintable()
    assert "a\\x1b]0;title" in books.text()
    assert books.rows()[0]["model"] == CONTROLS


def test_csv_has_the_fields_of_json(books):
    books.open(input="0.1", output="0.2").call()
    books.call(None, provider="my gateway", model='a,"b"')
    expected = [
        {name: "" if value is None else str(value) for name, value in row.items() if name != "failures"}
        | {"otherCosts": ""}
        for row in books.rows()
    ]
    assert list(csv.DictReader(io.StringIO(books.text("--csv")))) == expected
    assert expected[1]["providerId"] == "dsh-native:my%20gateway"


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@cf/llama", " =1", "\t=1", "\r=1", "a;=1", 'a;"=1'])
def test_no_csv_cell_is_a_formula(books, name):
    books.open().call(provider=name, model=name, app=name)
    text = "".join(books.text("--csv", *more) for more in ([], ["--by", "app"], ["--last", 1]))
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize("by", ["model", "provider", "app", "day"])
def test_the_page_keeps_names_as_text_and_loads_nothing(books, by, tmp_path):
    books.open(input=1, output=1)
    books.call(code="AUTH")
    books.call(provider=MARKUP, model=MARKUP, app=MARKUP, code="AUTH")
    books.call()
    books.text("--html", tmp_path / "page.html", "--by", by)
    html = (tmp_path / "page.html").read_text("utf-8")
    page = Page(html)
    assert any(text.startswith(MARKUP) for text in page.texts)
    assert not page.tags & {"script", "img", "link", "a", "iframe"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert not re.search(r"url\(|@import|https?:", html)
    assert html.count("<svg") == 4


@pytest.mark.parametrize(("days", "unit"), [(0, "hour"), (30, "day"), (365, "week"), (20_000, "month")])
def test_charts_take_steps_that_suit_the_period(books, days, unit):
    books.open().call(at="2026-05-01T12:00")
    books.call(at=f"{date(2026, 5, 1) - timedelta(days)}T12:00")
    assert f"each {unit}" in Page(books.text("--html", "-")).texts


def test_charts_are_the_same_when_built_from_rows_by_day(books, monkeypatch):
    monkeypatch.setattr("time.perf_counter", lambda: 0.0)
    books.open(input=1, output=1)
    for number in range(60):
        books.call(at=f"{date(2026, 1, 1) + timedelta(number * 2)}T12:00", seconds=number % 7, first_token=0.1)
    by_day, by_model = (re.findall("<svg.*", books.text("--html", "-", "--by", by)) for by in ("day", "model"))
    assert len(by_day) == 3
    assert by_day == by_model


def test_a_chart_with_nothing_to_draw_says_why(books):
    books.open().call(None, outcome="cancelled")
    texts = set(Page(books.text("--html", "-")).texts)
    assert {"unpriced", "No token counts were reported.", "No call succeeded.", "No call failed."} <= texts


def test_every_form_copes_with_no_calls(books):
    assert wording.NO_CALLS in books.text()
    assert wording.NO_CALLS in books.text("--html", "-")
    assert books.open().text("--csv").count("\n") == 1
    assert books.total()["cost"] is None


def test_bad_output_options_are_named(books, tmp_path):
    assert "Choose one of" in books.run("--json", "--csv").stderr
    assert "No such file or directory" in books.run("--html", tmp_path / "absent/page.html").stderr


@pytest.mark.parametrize(
    ("number", "text"), [(999, "999"), (1000, "1k"), (12_345, "12.3k"), (999_600, "1M"), (2_500_000_000, "2.5B")]
)
def test_large_counts_are_shortened(number, text):
    assert wording.compact(number) == text


def test_only_what_is_free_shows_as_zero():
    amounts = [Decimal(0), Decimal("0.00000001"), Decimal("0.0042"), Decimal("1234.5"), None]
    assert list(map(wording.money, amounts)) == ["0.00", "<0.0001", "0.0042", "1,234.50", "unpriced"]


def test_a_report_does_not_load_the_daemon(books):
    command = [sys.executable, "-X", "importtime", "-m", "provider_bridge", "usage"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "sqlite3" in imports
    assert "trio" not in imports


@pytest.mark.parametrize(("text", "width"), [("abc", 3), ("模型", 4), ("e\u0301", 1), ("🔧", 2)])
def test_the_width_of_a_name(text, width):
    assert columns.width(text) == width


def test_the_models_that_lack_a_price_are_named(books):
    books.open(input=1, output=1).call()
    books.call(None, model="silent")
    assert wording.LACKING_PRICES not in books.text()
    for number in range(10):
        books.call(model=f"m{number}")
    named = [*(f"p/m{number}" for number in range(8)), "and 2 more"]
    assert books.text("--by", "day").endswith("\n  ".join([wording.LACKING_PRICES, *named]) + "\n")
    assert f"{wording.LACKING_PRICES} {', '.join(named)}." in Page(books.text("--html", "-")).texts


def test_repricing_with_no_tariffs_says_so(books):
    books.open(input=1, output=1).call()
    assert "--reprice found no tariffs" in books.run("--reprice").stderr
    assert books.run().stderr == ""


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_page_that_does_not_fit_on_the_disk(books):
    result = books.run("--html", "/dev/full")
    assert (result.exit_code, result.stderr) == (1, "Error: Cannot write /dev/full: No space left on device.\n")


def test_an_encoding_that_lacks_the_bars(books):
    books.open().call(model="模型")
    command, variables = [sys.executable, "-m", "provider_bridge", "usage"], {"PYTHONIOENCODING": "latin-1"}
    assert b"p/??" in subprocess.check_output(command, env=os.environ | variables)

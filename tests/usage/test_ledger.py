import os
import sqlite3
import stat
from contextlib import closing, contextmanager

import pytest
import trio
import trio.testing

from provider_bridge.protocol.chunks import Usage
from provider_bridge.settings.schema import Settings
from provider_bridge.usage import recorder
from tests.usage.books import pick, sql


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def health(books):
    service = books.ledger.health()
    return service.state, service.detail


def test_a_row_holds_what_the_call_reported(books):
    books.open(input="0.10", output="2")
    books.call(Usage(1, 2, 10, 3, 4, 1), purpose="compaction", code="SERVER", first_token=0.25)
    assert sql(books.path, "SELECT * FROM series") == [
        (1, "dsh-native:p", "m", "compaction", "0.10", "2", None, None, None, None, "tariff")
    ]
    [row] = sql(books.path, "SELECT * FROM calls")
    assert (*row[4:6], *row[7:14]) == ("failed", "SERVER", 250, 1, 2, 3, 4, 1, 10)
    assert health(books) == ("ready", None)


@pytest.mark.parametrize("code", ["key sk-1 is wrong", "A,B", "X" * 65, "\x1b[2J"])
def test_a_code_that_is_really_text_is_not_stored(books, code):
    books.open().call(code=code)
    assert books.total()["failures"] == {"OTHER": 1}


def test_an_impossible_count_is_unknown(books):
    books.open().call(Usage(2**70, -1, None, 7))
    assert pick(books.total(), "inputTokens", "outputTokens", "cacheReadTokens") == (None, None, 7)


def test_off_from_the_start_makes_no_file(books):
    books.ledger.configure(Settings(usage_enabled=False))
    books.call()
    books.ledger.close()
    assert health(books) == ("off", None)
    assert books.rows() == []
    assert not books.state.exists()


def test_a_call_keeps_the_settings_that_it_began_under(books):
    unrecorded = books.begin("p", "unrecorded")
    recorded = books.open(input=1, output=1).begin("p", "m")
    books.end(unrecorded, "succeeded", None)
    books.ledger.configure(Settings(usage_enabled=False))
    books.end(recorded, "succeeded", Usage(10**6, 10**6))
    assert [pick(row, "model", "succeeded", "cost") for row in books.rows()] == [("m", 1, "2")]


@pytest.mark.parametrize("umask", [0o000, 0o777])
def test_files_are_private_whatever_the_umask(books, umask):
    before = os.umask(umask)
    try:
        books.open().call()
    finally:
        os.umask(before)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in books.state.iterdir()}
    assert modes == dict.fromkeys(["usage.sqlite3", "usage.sqlite3-wal", "usage.sqlite3-shm", "usage.runs"], 0o600)
    assert stat.S_IMODE(books.state.stat().st_mode) == 0o700


async def test_rows_wait_out_a_lock_and_the_overflow_is_counted(books, nursery, autojump_clock, monkeypatch):
    monkeypatch.setattr(recorder, "WAITING_ROWS", 600)
    nursery.start_soon(books.open().ledger.run)
    for outages in (1, 2):
        with locked(books.path):
            for _ in range(603):
                books.call()
            await trio.sleep(10)
            state, detail = health(books)
            assert state == "degraded"
            assert detail.endswith(f"database is locked. Rows waiting: 600. Rows lost: {3 * outages}.")
        await trio.sleep(10)
        assert health(books) == ("ready", f"Rows lost: {3 * outages}.")
        assert pick(books.total(), "calls", "succeeded") == (600 * outages, 600 * outages)


async def test_a_call_that_spans_either_end_of_an_outage_has_one_row(books, nursery, autojump_clock):
    nursery.start_soon(books.open().ledger.run)
    early = books.begin("p", "m")
    with locked(books.path):
        late = books.begin("p", "m")
        books.end(early, "succeeded", None)
    await trio.sleep(10)
    books.end(late, "cancelled", None)
    assert pick(books.total(), "calls", "succeeded", "cancelled") == (2, 1, 1)


async def test_an_idle_ledger_sets_no_timer(books, nursery, mock_clock):
    nursery.start_soon(books.open().ledger.run)
    books.call()
    await trio.testing.wait_all_tasks_blocked()
    mock_clock.jump(recorder.CHECKPOINT_DELAY)
    await trio.testing.wait_all_tasks_blocked(0.3)
    assert trio.lowlevel.current_statistics().seconds_to_next_deadline == float("inf")


def test_closing_writes_the_waiting_rows(books):
    with locked(books.open().path):
        books.call()
    books.ledger.close()
    assert books.total()["succeeded"] == 1


async def test_a_ledger_that_is_moved_away_is_started_again(books, nursery, autojump_clock):
    nursery.start_soon(books.open().ledger.run)
    books.call(model="before")
    books.state.rename(books.state.with_name("archive"))
    books.call(model="after")
    await trio.sleep(10)
    assert [row["model"] for row in books.rows()] == ["after"]


def test_a_directory_that_cannot_be_made_only_shows_in_health(books):
    books.state.write_text("in the way")
    books.open().call()
    state, detail = health(books)
    assert state == "degraded"
    assert "File exists" in detail

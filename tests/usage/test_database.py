import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import trio.testing

from provider_bridge.usage import database
from tests.usage.books import pick, sql

NEXT_STEP = ("ALTER TABLE calls RENAME COLUMN code TO old_code", "ALTER TABLE calls RENAME COLUMN old_code TO code")
VERSION_1_ROWS = [
    ("dsh-native:my%20gateway", "large", 4, 2, 1, 1, 4700, "0.01065"),
    ("dsh-native:local", "small", 1, 0, 1, 0, None, None),
]


# The daemon of the first release wrote this ledger, and its `usage --json` printed that report.
RELEASED = Path(__file__).with_name("released_v1.sqlite3")
RELEASED_REPORT = json.loads(RELEASED.with_suffix(".json").read_text())
KILLED_MIGRATION = """
import os, pathlib, sys
from provider_bridge.usage import database, writer

def migrate(db, whole=database.migrate):
    db.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
    db.set_trace_callback(lambda statement: statement.startswith(sys.argv[2]) and os.kill(os.getpid(), 9))
    whole(db)

database.migrate = migrate
writer.Writer(pathlib.Path(sys.argv[1])).write(lambda db: [], 1)
"""


def check_released_totals(books):
    report = json.loads(books.text("--json"))
    expected = [*RELEASED_REPORT["rows"], RELEASED_REPORT["total"]]
    for found, released in zip([*report["rows"], report["total"]], expected, strict=True):
        assert {name: found[name] for name in released} == released


@pytest.mark.parametrize("statement", ["UPDATE series", "ALTER TABLE calls ADD estimated_input", "COMMIT"])
def test_a_released_ledger_keeps_its_totals_through_a_migration_and_a_kill_in_it(books, statement):
    books.state.mkdir()
    shutil.copy(RELEASED, books.path)
    check_released_totals(books)
    assert (
        subprocess.run([sys.executable, "-c", KILLED_MIGRATION, books.state, statement]).returncode == -signal.SIGKILL
    )
    check_released_totals(books)
    assert version(books) == 1
    books.open()
    assert version(books) == len(database.MIGRATIONS)
    check_released_totals(books)


def summary(books):
    names = ("providerId", "model", "calls", "succeeded", "failed", "cancelled", "totalTokens", "cost")
    return [pick(row, *names) for row in books.rows()]


def version(books):
    return sql(books.path, "PRAGMA user_version")[0][0]


@pytest.fixture
def version_1(books):
    books.state.mkdir()
    with closing(sqlite3.connect(books.path)) as db:
        db.executescript(Path(__file__).with_name("ledger_v1.sql").read_text())
    return books


def test_a_version_1_ledger_is_read_and_added_to(version_1):
    assert summary(version_1) == VERSION_1_ROWS
    version_1.open().call(provider="local", model="small")
    assert pick(version_1.total(), "calls", "failures") == (6, {"RATE_LIMIT": 1, "INTERRUPTED": 1})


def test_a_report_reads_an_older_ledger_and_only_a_daemon_migrates_it(version_1, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, (*NEXT_STEP, "CREATE TABLE added (x)")])
    before = version_1.path.read_bytes()
    assert summary(version_1) == VERSION_1_ROWS
    assert version_1.path.read_bytes() == before
    version_1.open()
    assert version(version_1) == len(database.MIGRATIONS)
    assert sql(version_1.path, "SELECT * FROM added") == []
    assert summary(version_1) == VERSION_1_ROWS


def test_a_migration_that_fails_half_way_changes_nothing(version_1, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, (NEXT_STEP[0], "DROP TABLE absent")])
        assert version_1.open().ledger.health().state == "degraded"
    assert version(version_1) == 1
    assert summary(version_1) == VERSION_1_ROWS


def test_a_running_daemon_stops_writing_once_a_newer_one_has_migrated(books):
    books.open().call()
    sql(books.path, "PRAGMA user_version = 99")
    books.call()
    assert "schema version 99" in books.ledger.health().detail
    assert sql(books.path, "SELECT count(*) FROM calls") == [(1,)]


def newer(path):
    sql(path, "PRAGMA user_version = 99")


def foreign(path):
    sql(path, "PRAGMA application_id = 0")


def cut_short(path):
    path.write_bytes(path.read_bytes()[:5000])


def not_a_database(path):
    path.write_bytes(b"precious notes\n" * 100)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (newer, "Upgrade provider-bridge"),
        (foreign, "another program's"),
        (cut_short, "damaged"),
        (not_a_database, "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone_and_the_cause_named(version_1, spoil, cause):
    spoil(version_1.path)
    before = version_1.path.read_bytes()
    version_1.open().call()
    version_1.ledger.close()
    result = version_1.run()
    assert result.exit_code == 1
    for message in (result.stderr, version_1.ledger.health().detail):
        assert cause in message
        assert str(version_1.path) in message
    assert version_1.path.read_bytes() == before


async def test_a_busy_daemon_sees_a_newer_schema_after_its_next_checkpoint(books, nursery, mock_clock):
    nursery.start_soon(books.open().ledger.run)
    for _ in range(100):
        books.call()
    assert pick(books.total(), "calls", "succeeded") == (100, 100)
    sql(books.path, "PRAGMA user_version = 99")
    while books.ledger.health().state == "ready":
        assert sql(books.path, "SELECT count(*) FROM calls")[0][0] < 600
        mock_clock.jump(1)
        await trio.testing.wait_all_tasks_blocked(0.01)
        books.call()

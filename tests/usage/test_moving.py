"""Copying and moving the ledger's file under running daemons."""

import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
import trio

from provider_bridge.usage import database
from tests.support.bridge import Bridge, eventually, route
from tests.usage.books import sql


def calls_in(path):
    """Of the file alone, as a copy would have it."""
    copy = shutil.copy(path, path.with_name("copy"))
    with suppress(sqlite3.DatabaseError):
        return sql(copy, "SELECT count(*) FROM calls WHERE outcome = 'succeeded'")[0][0]


@pytest.fixture
def pair(served, endpoint):
    with Bridge() as other:
        other.env["XDG_STATE_HOME"] = str(served.state.parent)
        yield served, other.configure({"p": route(endpoint.url)}).start()


def call(*bridges):
    for bridge in bridges:
        bridge.host.generate("hello")


def test_a_copy_of_an_idle_ledger_is_whole(pair):
    call(*pair * 50)
    eventually(lambda: calls_in(pair[0].state / database.FILE_NAME) == 100)


@pytest.mark.parametrize("replaced", [False, True])
def test_two_daemons_complete_a_moved_ledger_and_share_the_next(pair, replaced):
    path = pair[0].state / database.FILE_NAME
    call(*pair * 50)
    moved = path.rename(path.with_name("moved"))
    if replaced:
        path.touch()
    call(*pair * 3)
    assert calls_in(moved) == 100
    eventually(lambda: calls_in(path) == 6)
    assert sql(path, "PRAGMA integrity_check") == sql(moved, "PRAGMA integrity_check") == [("ok",)]


def test_a_ledger_moved_just_before_the_daemon_stops_is_whole(books):
    books.open().call()
    moved = books.path.rename(books.state / "moved")
    books.ledger.close()
    assert calls_in(moved) == 1


async def test_a_moved_ledger_is_completed_with_no_further_call_once_its_reader_has_gone(
    books, nursery, autojump_clock
):
    nursery.start_soon(books.open().ledger.run)
    with closing(sqlite3.connect(books.path, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM calls")
        books.call()
        moved = books.path.rename(books.state / "moved")
        await trio.sleep(5)
    await trio.sleep(2)
    assert calls_in(moved) == 1

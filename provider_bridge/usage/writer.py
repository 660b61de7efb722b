"""Writes rows to the ledger's file. Errors are raised, and ledger.py handles them."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from provider_bridge.settings import paths
from provider_bridge.settings.schema import Tariff
from provider_bridge.usage import database, runs


class Series(msgspec.Struct, frozen=True, gc=False):
    """What many calls have in common, stored once."""

    provider: str
    model: str
    purpose: str | None
    tariff: Tariff


Row = tuple[Series, tuple[int | str | None, ...]]  # the series, then the other columns of `calls` in order

_SERIES_COLUMNS = "provider, model, purpose, input_price, output_price, cache_read_price, cache_write_price"


class Writer:
    """Opens the file at the first write, and again after a failed one."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / database.FILE_NAME
        self.run = runs.Run(state_dir / runs.FILE_NAME)
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._timeout = 0.0
        self._series_ids: dict[Series, int] = {}

    def write(self, rows: Iterable[Row], timeout: float) -> None:
        """Store all of the rows or none, waiting `timeout` seconds for a lock. A call keeps only its last row."""
        try:
            db = self._db or self._connect(timeout)
            if os.stat(self.path).st_ino != self._inode:  # SQLite would go on writing where no report looks
                raise database.LedgerError("it was replaced")
            if timeout != self._timeout:
                db.execute(f"PRAGMA busy_timeout = {round(timeout * 1000)}")
                self._timeout = timeout
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not database.is_current(db):  # checked each time, since a newer daemon may share the file
                    database.migrate(db)
                for series, columns in rows:
                    series_id = self._series_ids.get(series) or self._intern(db, series)
                    db.execute("REPLACE INTO calls VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)", (series_id, *columns))
        except BaseException:
            self._disconnect()
            raise

    def close(self) -> None:
        self._disconnect()
        self.run.release()

    def _connect(self, timeout: float) -> sqlite3.Connection:
        paths.make_private_dir(self.path.parent)
        for file in (self.path, self.run.path):
            _create_private(file)
        self.run.hold()
        self._inode = os.stat(self.path).st_ino
        self._timeout = timeout
        self._db = database.connect(self.path, "rw", timeout)
        database.version_of(self._db)  # before anything writes to a file that may not be ours
        # A commit is then one write and no fsync: it outlives the process, though not a power cut.
        self._db.executescript(
            """
            PRAGMA synchronous = NORMAL;
            PRAGMA journal_mode = WAL;
            PRAGMA journal_size_limit = 8388608;
            PRAGMA cache_size = 128;
            """
        )
        return self._db

    def _disconnect(self) -> None:
        self._series_ids.clear()  # they may have been rolled back, or belong to another file
        if self._db:
            self._db.close()
            self._db = None

    def _intern(self, db: sqlite3.Connection, series: Series) -> int:
        prices = [None if price is None else str(price) for price in msgspec.structs.astuple(series.tariff)]
        values = (series.provider, series.model, series.purpose, *prices)
        found = db.execute(f"SELECT id FROM series WHERE ({_SERIES_COLUMNS}) IS (?,?,?,?,?,?,?)", values).fetchone()
        if not found:
            db.execute(f"INSERT INTO series ({_SERIES_COLUMNS}) VALUES (?,?,?,?,?,?,?)", values)
            found = db.execute("SELECT last_insert_rowid()").fetchone()
        self._series_ids[series] = found[0]
        return self._series_ids[series]


def _create_private(file: Path) -> None:
    """The umask can only take rights away, so it is private from the start and chmod restores the owner's."""
    with suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)
        file.chmod(0o600)  # SQLite gives its side files the same mode

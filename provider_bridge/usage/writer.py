"""Writes rows to the ledger's file. Errors are raised, and recorder.py handles them."""

import os
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

import msgspec

from provider_bridge.settings import paths
from provider_bridge.settings.schema import Tariff
from provider_bridge.usage import database, runs

PriceSource = Literal["tariff", "provider", "list"]


class Series(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """What many calls have in common, stored once."""

    provider: str
    model: str
    purpose: str | None
    app: str | None
    tariff: Tariff
    currency: str | None
    source: PriceSource | None


class Row(msgspec.Struct, gc=False):
    """A call as it now stands. It replaces the call's earlier row."""

    series: Series | None  # None to remove the call
    started_ms: int
    serial: int
    columns: tuple[int | str | None, ...]  # of `calls`, from `outcome` on
    moved_from: Series | None = None  # the series of the earlier row, if it differs


SERIES_COLUMNS = """provider, model, purpose, app, currency, price_source,
    input_price, output_price, cache_read_price, cache_write_price"""
_FIND_SERIES = f"SELECT id FROM series WHERE ({SERIES_COLUMNS}) IS ({','.join('?' * 10)})"
_ADD_SERIES = f"INSERT INTO series ({SERIES_COLUMNS}) VALUES ({','.join('?' * 10)})"
_REPLACE = f"REPLACE INTO calls VALUES ({','.join('?' * 17)})"
_BUSY = 50  # writes since the last checkpoint
_MOST_SERIES_IDS = 1024  # since callers choose app names


class Writer:
    """Opens the file at the first write, and again after a failed one."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / database.FILE_NAME
        self.run = runs.Run(state_dir / runs.FILE_NAME)
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._side_files: dict[Path, int | None] = {}  # the inodes of the -wal and -shm files in use
        self._timeout = 0.0
        self._writes = 0
        self._series_ids: dict[Series, int] = {}

    @property
    def is_open(self) -> bool:
        return self._db is not None

    def write(self, choose_rows: Callable[[sqlite3.Connection], Iterable[Row]], timeout: float) -> None:
        """Store all of the rows or none, in the transaction that chose them. Waits `timeout` seconds for a lock."""
        self.leave_if_moved()
        try:
            db = self._db or self._connect(timeout)
            if timeout != self._timeout:
                db.execute(f"PRAGMA busy_timeout = {round(timeout * 1000)}")
                self._timeout = timeout
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not database.is_current(db):  # a newer daemon may share the file
                    database.migrate(db)
                for row in choose_rows(db):
                    if row.moved_from:
                        key = (self._series_id(db, row.moved_from), row.started_ms, self.run.number, row.serial)
                        db.execute("DELETE FROM calls WHERE (series, started_ms, run, serial) = (?,?,?,?)", key)
                    if row.series:
                        self._replace(db, self._series_id(db, row.series), row)
        except BaseException:
            self._disconnect()
            raise

    def write_one(self, row: Row, timeout: float) -> None:
        """Store one row. A busy daemon uses one statement, and so sees a newer schema only at its next checkpoint."""
        self._writes += 1
        self.leave_if_moved()
        series_id = row.series and self._series_ids.get(row.series)
        if self._writes < _BUSY or not (self._db and series_id) or row.moved_from or timeout != self._timeout:
            self.write(lambda db: [row], timeout)
            return
        try:
            self._replace(self._db, series_id, row)
        except BaseException:
            self._disconnect()
            raise

    def checkpoint(self) -> bool:
        """Copy the write-ahead log into the file, and say whether all of it is there.

        It waits for the disk, so it has a connection of its own and may run in another thread.
        """
        self._writes = 0
        with closing(database.connect(self.path, "rw", 0)) as db:
            return _checkpoint(db)

    def leave_if_moved(self) -> None:
        """Complete and close a file that was moved or replaced. SQLite would go on writing where no report looks."""
        if self._db is None or _inode(self.path) == self._inode:
            return
        if not _checkpoint(self._db):  # SQLite itself skips this when it closes a moved file
            raise database.LedgerError("it was moved, and another program is still using the moved file")
        with self.run.exclusive():
            for file, inode in self._side_files.items():
                if _inode(file) == inode:  # otherwise another daemon has already started the next ledger
                    file.unlink(missing_ok=True)
        self._disconnect()

    def close(self) -> None:
        with suppress(*database.ERRORS):
            self.leave_if_moved()
        self._disconnect()
        self.run.release()

    def _connect(self, timeout: float) -> sqlite3.Connection:
        paths.make_private_dir(self.path.parent)
        _create_private(self.run.path)
        self.run.hold()
        side_files = [Path(f"{self.path}-wal"), Path(f"{self.path}-shm")]
        with self.run.exclusive():
            if not self.path.exists():
                for file in side_files:  # another daemon may still use them for a ledger that was moved
                    file.unlink(missing_ok=True)
                _create_private(self.path)
        self._inode = _inode(self.path)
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
            PRAGMA recursive_triggers = ON;  -- so that REPLACE fires the trigger for the row that it deletes
            PRAGMA user_version;  -- the first read creates the side files
            """
        )
        self._side_files = {file: _inode(file) for file in side_files}
        return self._db

    def _disconnect(self) -> None:
        self._series_ids.clear()  # they may have been rolled back, or belong to another file
        if self._db:
            self._db.close()
            self._db = None

    def _replace(self, db: sqlite3.Connection, series_id: int, row: Row) -> None:
        db.execute(_REPLACE, (series_id, row.started_ms, self.run.number, row.serial, *row.columns))

    def _series_id(self, db: sqlite3.Connection, series: Series) -> int:
        if series not in self._series_ids:
            prices = [None if price is None else str(price) for price in msgspec.structs.astuple(series.tariff)]
            names = (series.provider, series.model, series.purpose, series.app)
            values = (*names, series.currency, series.source, *prices)
            if not (found := db.execute(_FIND_SERIES, values).fetchone()):
                db.execute(_ADD_SERIES, values)
                found = db.execute("SELECT last_insert_rowid()").fetchone()
            if len(self._series_ids) >= _MOST_SERIES_IDS:
                self._series_ids.clear()
            self._series_ids[series] = found[0]
        return self._series_ids[series]


def _checkpoint(db: sqlite3.Connection) -> bool:
    busy, logged, copied = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
    return not busy and logged == copied


def _inode(file: Path) -> int | None:
    try:
        return os.stat(file).st_ino
    except FileNotFoundError:
        return None


def _create_private(file: Path) -> None:
    """The umask can only take rights away, so it is private from the start and chmod restores the owner's."""
    with suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)
        file.chmod(0o600)  # SQLite gives its side files the same mode

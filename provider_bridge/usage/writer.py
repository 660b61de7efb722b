"""Puts rows in the ledger's file, or raises. What to do about a failure is the business of ledger.py."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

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
    """An open ledger. After any error, close it and make another."""

    def __init__(self, state_dir: Path, run: int, patience: float) -> None:
        path = state_dir / database.FILE_NAME
        _make_private(state_dir, [path, state_dir / runs.FILE_NAME])
        self._path = str(path)
        self._inode = os.stat(path).st_ino
        self._series_ids: dict[Series, int] = {}
        with ExitStack() as stack:
            self._db = stack.enter_context(closing(database.connect(path, "rw", patience)))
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
            self.write([])
            stack.callback(os.close, runs.hold(state_dir, run))
            self.close = stack.pop_all().close

    def set_patience(self, seconds: float) -> None:
        self._db.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")

    def write(self, rows: Iterable[Row]) -> None:
        """Store all of the rows or none. A call's later row replaces its earlier one."""
        if os.stat(self._path).st_ino != self._inode:  # SQLite would go on writing where no report looks
            raise database.LedgerError("it was replaced")
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            if not database.is_current(db):  # checked each time, since a newer daemon may share the file
                database.migrate(db)
            for series, columns in rows:
                series_id = self._series_ids.get(series) or self._intern(series)
                db.execute("REPLACE INTO calls VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)", (series_id, *columns))

    def _intern(self, series: Series) -> int:
        prices = [None if price is None else str(price) for price in msgspec.structs.astuple(series.tariff)]
        values = (series.provider, series.model, series.purpose, *prices)
        found = self._db.execute(f"SELECT id FROM series WHERE ({_SERIES_COLUMNS}) IS (?,?,?,?,?,?,?)", values)
        if not (ids := found.fetchall()):
            self._db.execute(f"INSERT INTO series ({_SERIES_COLUMNS}) VALUES (?,?,?,?,?,?,?)", values)
            ids = self._db.execute("SELECT last_insert_rowid()").fetchall()
        self._series_ids[series] = ids[0][0]
        return self._series_ids[series]


def _make_private(directory: Path, files: list[Path]) -> None:
    """The umask can only take rights away, so each is private from the start and chmod restores the owner's."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    directory.chmod(0o700)
    for file in files:
        with suppress(FileExistsError):
            file.touch(0o600, exist_ok=False)
            file.chmod(0o600)  # SQLite gives its side files the same mode

"""The ledger's file: its name, its schema, and how an older one is brought up to date."""

import sqlite3
from pathlib import Path

from provider_bridge.errors import BridgeError

FILE_NAME = "usage.sqlite3"
APPLICATION_ID = int.from_bytes(b"PBul")

# Step n takes the schema from version n to n + 1. A released step is never edited: add another.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE series (
            id INTEGER PRIMARY KEY,
            provider TEXT NOT NULL,
            model TEXT NOT NULL,
            purpose TEXT,
            input_price TEXT,
            output_price TEXT,
            cache_read_price TEXT,
            cache_write_price TEXT
        )""",
        "CREATE INDEX series_by_model ON series (provider, model)",
        # Stored in key order, so that a report reads one series and day as one range and never sorts.
        """CREATE TABLE calls (
            series INTEGER NOT NULL REFERENCES series,
            started_ms INTEGER NOT NULL,
            run INTEGER NOT NULL,
            serial INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            code TEXT,
            duration_ms INTEGER,
            first_token_ms INTEGER,
            input_tokens INTEGER,
            output_tokens INTEGER,
            cache_read_tokens INTEGER,
            cache_write_tokens INTEGER,
            reasoning_tokens INTEGER,
            total_tokens INTEGER,
            PRIMARY KEY (series, started_ms, run, serial)
        ) WITHOUT ROWID""",
    ),
]


class LedgerError(BridgeError):
    """The ledger cannot be used."""

    code = "LEDGER_UNAVAILABLE"


class NewerLedger(LedgerError):
    """A later release wrote it."""


ERRORS = (sqlite3.Error, OSError, LedgerError)


def version_of(db: sqlite3.Connection) -> int:
    """The schema's version, 0 for an empty file. Refuses a file that this release must leave alone."""
    version, application, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise LedgerError("it is another program's database. Move it away to start a new ledger")
    if version > len(MIGRATIONS):
        raise NewerLedger(
            f"it has schema version {version} and this release knows up to {len(MIGRATIONS)}. Upgrade provider-bridge"
        )
    return int(version)


def is_current(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0] == len(MIGRATIONS))


def migrate(db: sqlite3.Connection) -> None:
    """Run the missing steps, inside the caller's transaction."""
    for step in MIGRATIONS[version_of(db) :]:
        for statement in step:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def connect(path: Path, mode: str, timeout: float) -> sqlite3.Connection:
    """Open a file that exists, waiting `timeout` seconds for any lock. Transactions are explicit."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, timeout=timeout, isolation_level=None)


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def cause(error: Exception) -> str:
    """Why the file cannot be used, with the fix where there is one."""
    if is_damage(error):
        return f"it is damaged ({error}). Move it away to start a new ledger"
    return str(error)

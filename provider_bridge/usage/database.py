"""The ledger's file: its name, its schema, and how an older one is brought up to date."""

import sqlite3
from pathlib import Path

from provider_bridge.errors import BridgeError

FILE_NAME = "usage.sqlite3"
APPLICATION_ID = int.from_bytes(b"PBul")

# Step n takes the schema from version n to n + 1. A released step is never edited: add another.
# A daemon runs the missing steps in one transaction, and a report runs them on a temporary copy. A busy daemon of the
# release before may write for a second afterwards. So a step that changes what a column means must rename the table or
# change its number of columns, to make that write fail.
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
    (
        "ALTER TABLE series ADD app TEXT",
        "ALTER TABLE series ADD currency TEXT",  # NULL for tariffs in a currency that the user had not named
        "ALTER TABLE series ADD price_source TEXT",  # tariff, provider or list
        """UPDATE series SET price_source = 'tariff'
            WHERE coalesce(input_price, output_price, cache_read_price, cache_write_price) NOTNULL""",
        "DROP INDEX series_by_model",
        "CREATE INDEX series_by_name ON series (provider, model, app)",
        "ALTER TABLE calls ADD reported_cost INTEGER",  # in billionths of a dollar
        "ALTER TABLE calls ADD estimated_input INTEGER",  # tokens, for budgets alone; the worst case until it ends
        "ALTER TABLE calls ADD estimated_output INTEGER",
        # The rest is for budgets: see spending.py. Cost is in billionths. Cached tokens that have no price count
        # as input, twice over if written, and a worst case takes all input to be written to the cache.
        """CREATE VIEW charges AS SELECT
            series, started_ms, run, serial, app, provider, model, ifnull(currency, '') AS currency,
            iif(duration_ms ISNULL, run, 0) AS holder,
            iif(duration_ms NOTNULL, 'ended', iif(outcome = 'waiting', 'waiting', 'running')) AS state,
            max(input + output + reads + writes, ifnull(total_tokens, 0)) AS tokens,
            CAST(min(1e15, coalesce(reported_cost, round(1000 * (
                input * max(input_price + 0, iif(duration_ms ISNULL, ifnull(cache_write_price, 0) + 0, 0))
                + output * output_price
                + reads * ifnull(cache_read_price, input_price)
                + writes * ifnull(cache_write_price, 2 * input_price)
            )), 0)) AS INTEGER) AS cost
            FROM (
                SELECT *, coalesce(estimated_input, input_tokens, 0) AS input,
                    max(ifnull(output_tokens, 0), ifnull(estimated_output, 0)) AS output,
                    ifnull(cache_read_tokens, 0) AS reads, ifnull(cache_write_tokens, 0) AS writes
                FROM calls
            ) JOIN series ON id = series""",
        """CREATE TABLE scopes (
            id INTEGER PRIMARY KEY,
            app TEXT,
            provider TEXT,
            model TEXT NOT NULL,
            start_ms INTEGER NOT NULL,
            end_ms INTEGER NOT NULL
        )""",
        """CREATE TABLE spending (
            scope INTEGER NOT NULL REFERENCES scopes,
            holder INTEGER NOT NULL,
            state TEXT NOT NULL,
            currency TEXT NOT NULL,
            calls INTEGER NOT NULL,
            tokens INTEGER NOT NULL,
            cost INTEGER NOT NULL,
            PRIMARY KEY (scope, holder, state, currency)
        ) WITHOUT ROWID""",
        *(
            f"""CREATE TRIGGER {name} {event} ON calls
            WHEN EXISTS (SELECT 1 FROM scopes WHERE end_ms > {row}.started_ms) BEGIN
                INSERT INTO spending SELECT s.id, holder, state, currency, {sign}1, {sign}tokens, {sign}cost
                FROM charges AS c JOIN scopes AS s
                WHERE (series, started_ms, run, serial) = ({row}.series, {row}.started_ms, {row}.run, {row}.serial)
                    AND started_ms >= start_ms AND started_ms < end_ms
                    AND (s.app ISNULL OR c.app = s.app COLLATE NOCASE)
                    AND (s.provider ISNULL OR c.provider = s.provider)
                    AND (c.model GLOB s.model OR substr(c.provider, 12) || '/' || c.model GLOB s.model
                        OR c.model GLOB s.model || ':latest'
                        OR substr(c.provider, 12) || '/' || c.model GLOB s.model || ':latest')
                ON CONFLICT (scope, holder, state, currency) DO UPDATE
                SET calls = calls + excluded.calls, tokens = tokens + excluded.tokens, cost = cost + excluded.cost;
            END"""
            for name, event, row, sign in [
                ("charge", "AFTER INSERT", "NEW", "+"),
                ("refund", "BEFORE DELETE", "OLD", "-"),
            ]
        ),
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
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=timeout, isolation_level=None, check_same_thread=False)


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def cause(error: Exception) -> str:
    """Why the file cannot be used, with the fix where there is one."""
    if is_damage(error):
        return f"it is damaged ({error}). Move it away to start a new ledger"
    return str(error)

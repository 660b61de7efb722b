"""Records each call in the ledger. A problem with the file never fails a call.

A call is written twice. Its first row already says that it was interrupted, so a crash needs no recovery.
"""

import re
import time
from collections.abc import Sequence
from itertools import count, islice
from pathlib import Path
from typing import Literal

import msgspec
import trio

from provider_bridge import journal
from provider_bridge.backoff import Backoff
from provider_bridge.protocol.chunks import Usage
from provider_bridge.protocol.health import Service, State
from provider_bridge.protocol.identities import usage_id
from provider_bridge.settings.schema import Tariff, Tariffs
from provider_bridge.usage import database
from provider_bridge.usage.writer import Row, Series, Writer

Outcome = Literal["succeeded", "failed", "cancelled"]

WAITING_ROWS = 10_000
TIMEOUT = 0.02  # seconds: enough for another daemon's write, and spent once however long a lock lasts
FIRST_RETRY, SLOWEST_RETRY = 0.05, 2.0  # seconds
CHECKPOINT_DELAY = 1.0  # seconds from a write until a copy of the file alone has it
RETRY_BATCH = 250  # rows written between two turns of the event loop

_NO_TARIFF = Tariff()
_UNKNOWN = (None,) * 6
_INTERRUPTED = ("failed", "INTERRUPTED", None, None, *_UNKNOWN)
_CODE = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # a provider can choose the code, and its text must not be stored
_LARGEST_COUNT = 2**32  # past any real call, and small enough that no sum overflows


class Entry(msgspec.Struct, gc=False):
    """A call in progress."""

    series: Series | None  # None when usage is off
    serial: int
    started_ms: int
    clock: float


class Ledger:
    def __init__(self, state_dir: Path) -> None:
        self._writer = Writer(state_dir)
        self._serials = count()
        self._enabled = False
        self._tariffs: Tariffs = {}
        self._problem: str | None = None  # while set, only `run` and `close` touch the file
        self._written = trio.Event()  # or tried to
        self._waiting: dict[int, Row] = {}  # by serial
        self._lost = 0

    def configure(self, enabled: bool, tariffs: Tariffs) -> None:
        """Apply settings to the calls that begin from now on."""
        self._enabled = enabled
        self._tariffs = tariffs
        if enabled and not self._problem:
            self._write([], TIMEOUT)  # so that health knows before the first call does

    def begin(self, provider: str, model: str, purpose: str | None) -> Entry:
        """Call just before the request goes to the provider."""
        entry = Entry(None, next(self._serials), time.time_ns() // 1_000_000, time.perf_counter())
        if self._enabled:
            provider = usage_id(provider)
            entry.series = Series(provider, model, purpose, self._tariffs.get((provider, model), _NO_TARIFF))
            self._record(entry, _INTERRUPTED)
        return entry

    def end(
        self, entry: Entry, outcome: Outcome, code: str | None, first_token: float | None, usage: Usage | None
    ) -> None:
        """Call before the caller is sent its finish. `first_token` is in seconds since `begin`."""
        duration_ms = round((time.perf_counter() - entry.clock) * 1000)
        first_token_ms = None if first_token is None else round(first_token * 1000)
        if code is not None and not _CODE.fullmatch(code):
            code = "OTHER"
        if not self._record(entry, (outcome, code, duration_ms, first_token_ms, *_counts(usage))):
            self._lost += 1

    def health(self) -> Service:
        notes = []
        if self._problem:
            notes.append(f"Cannot write {self._writer.path}: {self._problem}.")
            notes.append(f"Rows waiting: {len(self._waiting)}.")
        if notes or self._lost:
            notes.append(f"Rows lost: {self._lost}.")
        state: State = "degraded" if self._problem else "ready"
        return Service("ledger", state if self._enabled or self._waiting else "off", " ".join(notes) or None)

    async def run(self) -> None:
        """After each write, retry what failed and then checkpoint. Sleeps while there are no calls."""
        while True:
            await self._written.wait()
            backoff = Backoff(FIRST_RETRY, SLOWEST_RETRY)
            while self._problem:
                await trio.sleep(0 if self._retry(timeout=0) else backoff.next_delay())
            await trio.sleep(CHECKPOINT_DELAY)
            self._written = trio.Event()
            if self._problem or not await self._checkpoint():
                self._written.set()

    async def _checkpoint(self) -> bool:
        """False if it must be tried again, as when a report is reading."""
        try:
            self._writer.leave_if_moved()
            if self._writer.is_open and not await trio.to_thread.run_sync(self._writer.checkpoint):
                return False
            self._writer.leave_if_moved()
        except database.ERRORS:
            return False
        return True

    def close(self) -> None:
        """Try once more to write the waiting rows, and close the file."""
        while self._waiting and self._retry(timeout=0.5):
            pass
        self._writer.close()
        if lost := self._lost + len(self._waiting):
            journal.warning(f"ledger: rows lost in this run: {lost}")

    def _record(self, entry: Entry, result: tuple[int | str | None, ...]) -> bool:
        """Write or queue the call's row. False if there was no room for it."""
        if entry.series is None:
            return True
        row = (entry.series, (entry.started_ms, self._writer.run.number, entry.serial, *result))
        if not self._problem:
            if self._write([row], TIMEOUT):
                return True
            journal.warning(f"ledger: rows will wait, because the file cannot be written: {self._problem}")
        if len(self._waiting) >= WAITING_ROWS and entry.serial not in self._waiting:
            return False
        self._waiting[entry.serial] = row
        return True

    def _retry(self, timeout: float) -> bool:
        batch = dict(islice(self._waiting.items(), RETRY_BATCH))
        if (batch or self._enabled) and not self._write(list(batch.values()), timeout):
            return False
        for serial in batch:
            del self._waiting[serial]
        if not self._waiting:
            self._problem = None
        return True

    def _write(self, rows: list[Row], timeout: float) -> bool:
        self._written.set()
        try:
            self._writer.write(rows, timeout)
        except database.ERRORS as error:
            self._problem = database.cause(error)
            return False
        return True


def _counts(usage: Usage | None) -> Sequence[int | None]:
    if usage is None:
        return _UNKNOWN
    reported = (
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
        usage.total_tokens,
    )
    return [tokens if tokens is not None and 0 <= tokens <= _LARGEST_COUNT else None for tokens in reported]

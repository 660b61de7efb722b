"""Gets rows into the ledger's file. While the file cannot be written they wait in memory, and no call fails."""

import sqlite3
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from time import monotonic

import trio

from provider_bridge import journal
from provider_bridge.backoff import Backoff
from provider_bridge.protocol.health import Service, State
from provider_bridge.usage import database
from provider_bridge.usage.writer import Row, Writer

WAITING_ROWS = 10_000
TIMEOUT = 0.02  # seconds: enough for another daemon's write, and spent once however long a lock lasts
FIRST_RETRY, SLOWEST_RETRY = 0.05, 2.0  # seconds
CHECKPOINT_DELAY = 1.0  # seconds from a write until a copy of the file alone has it
RETRY_BATCH = 250  # rows written between two turns of the event loop


class Recorder:
    def __init__(self, state_dir: Path) -> None:
        self.writer = Writer(state_dir)
        self.problem: str | None = None  # while set, only `run` and `close` touch the file
        self.lost = 0
        self._enabled = False
        self._failed_at = 0.0
        self._failed = trio.lowlevel.ParkingLot()
        self._written = trio.Event()  # set by every attempt to write
        self._waiting: dict[int, Row] = {}  # by serial

    def enable(self, enabled: bool) -> None:
        self._enabled = enabled
        if enabled:
            self.transact(lambda db: ())  # so that health knows before the first call does

    def record(self, row: Row, *, must_keep: bool = False) -> bool:
        """Write or queue the row. False if there was no room for it."""
        if not self.problem:
            self._written.set()
            try:
                self.writer.write_one(row, TIMEOUT)
                return True
            except database.ERRORS as error:
                self._fail(error)
            journal.warning(f"ledger: rows will wait. {self.problem}")
        if len(self._waiting) >= WAITING_ROWS and row.serial not in self._waiting and not must_keep:
            return False
        self._waiting[row.serial] = row
        return True

    def transact(self, choose_rows: Callable[[sqlite3.Connection], Iterable[Row]]) -> bool:
        """Read and write in one transaction. False if the file cannot be written now."""
        return not self.problem and self._write(choose_rows, TIMEOUT)

    def failing_for(self) -> float:
        """Seconds since the present problem began."""
        return monotonic() - self._failed_at

    def health(self) -> Service:
        notes = [f"{self.problem}.", f"Rows waiting: {len(self._waiting)}."] if self.problem else []
        if notes or self.lost:
            notes.append(f"Rows lost: {self.lost}.")
        state: State = "degraded" if self.problem else "ready"
        return Service("ledger", state if self._enabled or self._waiting else "off", " ".join(notes) or None)

    async def run(self) -> None:
        """After each write, retry what failed and then checkpoint. Sleeps while there are no calls."""
        while True:
            await self._written.wait()
            backoff = Backoff(FIRST_RETRY, SLOWEST_RETRY)
            due = trio.current_time() + CHECKPOINT_DELAY
            while self.problem or trio.current_time() < due:
                if self.problem:
                    await trio.sleep(0 if self._retry(timeout=0) else backoff.next_delay())
                else:
                    with trio.move_on_at(due):
                        await self._failed.park()
            self._written = trio.Event()
            if not await self._checkpoint():
                self._written.set()

    def close(self) -> None:
        """Try once more to write the waiting rows, and close the file."""
        while self._waiting and self._retry(timeout=0.5):
            pass
        self.writer.close()
        if lost := self.lost + len(self._waiting):
            journal.warning(f"ledger: rows lost in this run: {lost}")

    async def _checkpoint(self) -> bool:
        """False if it must be tried again, as when a report is reading."""
        try:
            self.writer.leave_if_moved()
            if self.writer.is_open and not await trio.to_thread.run_sync(self.writer.checkpoint):
                return False
            self.writer.leave_if_moved()
        except database.ERRORS:
            return False
        return True

    def _retry(self, timeout: float) -> bool:
        batch = dict(islice(self._waiting.items(), RETRY_BATCH))
        if (batch or self._enabled) and not self._write(lambda db: batch.values(), timeout):
            return False
        for serial in batch:
            del self._waiting[serial]
        if not self._waiting:
            self.problem = None
        return True

    def _write(self, choose_rows: Callable[[sqlite3.Connection], Iterable[Row]], timeout: float) -> bool:
        self._written.set()
        try:
            self.writer.write(choose_rows, timeout)
        except database.ERRORS as error:
            self._fail(error)
            return False
        return True

    def _fail(self, error: Exception) -> None:
        if not self.problem:
            self._failed_at = monotonic()
        self.problem = f"Cannot write {self.writer.path}: {database.cause(error)}"
        if self._failed:
            self._failed.unpark_all()

"""Decides whether a call may go ahead under the budgets.

A call goes ahead while what is spent, plus the worst case of every call that has not ended, is below the limit. So the
limit is passed by one call at most. The check and the call's first row are one transaction, which makes that true
across daemons too.
"""

import sqlite3
import time
from collections.abc import Sequence
from weakref import WeakValueDictionary

import trio

from provider_bridge.protocol.failures import Refused
from provider_bridge.settings.schema import Budget, Settings
from provider_bridge.usage import spending, wording
from provider_bridge.usage.recorder import Recorder
from provider_bridge.usage.writer import Row, Series

POLL_SECONDS = 0.1  # how soon a waiting call sees that another daemon's call has ended
LEDGER_TIMEOUT = 2.0  # seconds that the ledger may be locked or failing before calls are refused


class Budgets:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._queues = WeakValueDictionary[tuple[Budget, ...], trio.Lock]()
        self._waiting = trio.lowlevel.ParkingLot()

    def queue(self, budgets: tuple[Budget, ...]) -> trio.Lock:
        """Calls under the same budgets take turns, so that only the first of them polls."""
        return self._queues.setdefault(budgets, trio.Lock())

    def reserve(self, budgets: Sequence[Budget], settings: Settings, row: Row | None) -> bool:
        """Write the row, if any, and return True if every budget has room. Raises Refused if one is spent."""
        now_ms = row.started_ms if row else time.time_ns() // 1_000_000
        is_alive = self._recorder.writer.run.is_alive
        found: list[spending.Progress] = []

        def check(db: sqlite3.Connection) -> list[Row]:
            found.extend(spending.look_up(db, budget, settings, now_ms, is_alive) for budget in budgets)
            return [row] if row and all(progress.has_room for progress in found) else []

        if not self._recorder.transact(check):
            if self._recorder.failing_for() < LEDGER_TIMEOUT:
                return False
            raise cannot_apply(budgets[0], settings, f"{self._recorder.problem}. Run: provider-bridge doctor")
        if spent := [progress for progress in found if progress.is_spent]:
            last = max(spent, key=lambda progress: progress.resets_ms)
            raise _refusal(
                f"The budget of {wording.budget(last.budget, last.currency)} is spent. "
                f"It resets at {wording.moment(last.resets_ms)}. To raise it, edit `budgets` in the config file."
            )
        return all(progress.has_room for progress in found)

    async def wait(self) -> None:
        with trio.move_on_after(POLL_SECONDS):
            await self._waiting.park()

    def call_ended(self) -> None:
        if self._waiting:
            self._waiting.unpark_all()


def check_countable(budgets: Sequence[Budget], settings: Settings, series: Series | None, is_other_tier: bool) -> None:
    """Refuse a call that a budget could not count."""
    if series is None:
        raise cannot_apply(budgets[0], settings, "usage.enabled is false. Turn it on, or remove the budget.")
    for budget in budgets:
        if budget.measure == "cost" and (reason := wording.why_uncounted(series, settings)):
            tier = "With this `service_tier` or `speed`, " if is_other_tier else ""
            raise cannot_apply(budget, settings, tier + reason)


def cannot_apply(budget: Budget, settings: Settings, reason: str) -> Refused:
    return _refusal(
        f"The budget of {wording.budget(budget, settings.tariff_currency)} cannot count this call: {reason}"
    )


def _refusal(message: str) -> Refused:
    return Refused(402, "BUDGET_EXCEEDED", message)

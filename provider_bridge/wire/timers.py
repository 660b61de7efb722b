"""Timers that call back. Setting and clearing one is a dict operation, where a cancel scope costs a tenth of a call."""

import math
from collections.abc import Callable

import trio

Callback = Callable[[], None]


class Timers:
    def __init__(self) -> None:
        self._due: dict[Callback, float] = {}
        self._alarm = trio.CancelScope()
        self._alarm_at = self._alarm.deadline

    def set(self, callback: Callback, due: float) -> None:
        """Replaces the callback's earlier time. It must not block or raise."""
        self._due[callback] = due
        if due < self._alarm_at:  # never later: waking to find nothing due costs less than moving it for every call
            self._alarm.deadline = self._alarm_at = due

    def clear(self, callback: Callback) -> None:
        self._due.pop(callback, None)

    async def run(self) -> None:
        while True:
            with self._alarm:
                await trio.sleep_forever()
            now = trio.current_time()
            for callback in [callback for callback, due in self._due.items() if due <= now]:
                if self._due.pop(callback, None) is not None:  # an earlier callback may have cleared it
                    callback()
            self._alarm_at = min(self._due.values(), default=math.inf)
            self._alarm = trio.CancelScope(deadline=self._alarm_at)

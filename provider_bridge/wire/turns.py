"""Long work is done in turns, so that one large request does not pause other callers' streams.

Only one long job takes turns at a time. Together they would finish no sooner, and would all hold their copies at once.
"""

import time
from typing import TypeVar

import trio

from provider_bridge.protocol.steps import Steps

T = TypeVar("T")

_TURN_SECONDS = 0.005
_STEPS_A_TURN = 24  # so that a large body waits its turn to be decoded, however quickly it was scanned


class _LongJobs:
    is_running = False
    waiting = trio.lowlevel.ParkingLot()


async def give_way() -> None:
    # Tasks that are ready run in random order, so after a single checkpoint we might still go first.
    await trio.lowlevel.checkpoint()
    await trio.lowlevel.checkpoint()


async def in_turns(steps: Steps[T]) -> T:
    is_long = False
    try:
        while True:
            turn_ends = time.monotonic() + _TURN_SECONDS
            for _ in range(_STEPS_A_TURN):
                next(steps)
                if time.monotonic() >= turn_ends:
                    break
            # Not a fair lock, so that a request's next job goes ahead of the next request's first.
            while not is_long and _LongJobs.is_running:
                await _LongJobs.waiting.park()
            _LongJobs.is_running = is_long = True
            await give_way()
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        if is_long:
            _LongJobs.is_running = False
            _LongJobs.waiting.unpark_all()

"""Long work is done in turns, so that one large request does not pause other callers' streams."""

import time
from typing import TypeVar

import trio

from provider_bridge.protocol.steps import Steps

T = TypeVar("T")

_TURN_SECONDS = 0.005


async def give_way() -> None:
    # Tasks that are ready run in random order, so after a single checkpoint we might still go first.
    await trio.lowlevel.checkpoint()
    await trio.lowlevel.checkpoint()


async def in_turns(steps: Steps[T]) -> T:
    turn_ends = time.monotonic() + _TURN_SECONDS
    try:
        while True:
            next(steps)
            if time.monotonic() > turn_ends:
                await give_way()
                turn_ends = time.monotonic() + _TURN_SECONDS
    except StopIteration as end:
        result: T = end.value
        return result

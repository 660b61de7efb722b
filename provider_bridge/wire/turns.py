"""Long work is done in turns, so that one large request does not pause other callers' streams."""

from collections.abc import Callable
from typing import TypeVar

import trio

from provider_bridge.protocol.records import encode

Item = TypeVar("Item")
Result = TypeVar("Result")

_ITEMS_A_TURN = 2048


async def give_way() -> None:
    # Tasks that are ready run in random order, so after a single checkpoint we might still go first.
    await trio.lowlevel.checkpoint()
    await trio.lowlevel.checkpoint()


async def in_turns(work: Callable[[list[Item], int], Result], items: list[Item]) -> list[Result]:
    """Call `work(slice, offset)` for each slice of `items`."""
    results = []
    for offset in range(0, len(items), _ITEMS_A_TURN):
        if offset:
            await give_way()
        results.append(work(items[offset : offset + _ITEMS_A_TURN], offset))
    return results


async def encode_in_turns(fields: object, messages: list[Item], translate: Callable[[list[Item]], object]) -> bytes:
    """The JSON object `fields`, with the translated `messages` added."""
    pieces: list[bytes | memoryview] = [encode(fields)[:-1], b',"messages":[']
    for number, array in enumerate(await in_turns(lambda part, _: encode(translate(part)), messages)):
        pieces += (b"," if number else b"", memoryview(array)[1:-1])
    return b"".join([*pieces, b"]}"])

"""Work that can be long is a generator, which yields wherever other callers may have a turn."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Steps = Generator[None, None, T]

BLOCKS_A_STEP = 512
BYTES_A_STEP = 128 * 1024


def finished(steps: Steps[T]) -> T:
    """Run them all at once, for a caller that has nobody to give a turn to."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: T = stop.value
        return result

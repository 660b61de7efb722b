"""Work that can be long is a generator, which yields wherever other callers may have a turn."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Steps = Generator[None, None, T]

BLOCKS_A_STEP = 512
BYTES_A_STEP = 128 * 1024

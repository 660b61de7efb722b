"""Aligning text in columns, by the width that it has in a terminal."""

import unicodedata
from collections.abc import Sequence

GAP = "  "


def aligned(rows: Sequence[Sequence[str]], *, right: bool = False) -> list[str]:
    """A line for each row. Left-aligned lines have no trailing spaces; right-aligned ones all have one width."""
    sizes = [max(map(width, column)) for column in zip(*rows, strict=True)]
    lines = (GAP.join(padded(cell, size, right=right) for cell, size in zip(row, sizes, strict=True)) for row in rows)
    return [line if right else line.rstrip() for line in lines]


def padded(text: str, size: int, *, right: bool = False) -> str:
    padding = " " * (size - width(text))
    return padding + text if right else text + padding


def width(text: str) -> int:
    """A wide character takes two columns, and a combining mark takes none."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in ("W", "F") else 1 for char in spacing)

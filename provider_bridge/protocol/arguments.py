"""A tool call's arguments, as far as a model has written them."""

import json
from typing import Any

from provider_bridge.protocol.raw_json import Scanner


class ArgumentsEnd:
    """Tells whether growing arguments are a whole object yet. It reads each byte once, however often it is asked."""

    def __init__(self) -> None:
        self._scanner = Scanner()
        self._scanned = self._depth = 0
        self._is_object: bool | None = None  # known once the first bracket has closed

    def is_reached(self, arguments: bytearray) -> bool:
        fresh, self._scanned = arguments[self._scanned :], len(arguments)
        if self._is_object is not None:
            self._is_object &= not fresh.strip()
        elif brackets := self._scanner.feed(fresh):
            self._depth += brackets.count(b"[") - brackets.count(b"]")
            if self._depth <= 0:
                self._is_object = isinstance(value_of(arguments), dict)
        return bool(self._is_object)


def are_same(first: str | bytearray, second: str | bytearray) -> bool:
    """Apart from their spacing."""
    return first == second or value_of(first) == value_of(second)


def value_of(arguments: str | bytearray) -> Any:
    """Arguments that are not JSON stand for themselves."""
    try:
        return json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        return arguments

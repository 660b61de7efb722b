"""The daemon's log: one line an event on standard error, and never a key or conversation text."""

import os
import select
import traceback
from contextlib import suppress

from provider_bridge.protocol.records import printable

_STDERR = 2
_LINE_BYTES = 4000  # a pipe that has room takes this much without blocking

tracing = False


def _under_systemd() -> bool:
    with suppress(OSError):
        found = os.fstat(_STDERR)
        return os.environ.get("JOURNAL_STREAM") == f"{found.st_dev}:{found.st_ino}"
    return False


_ERROR, _WARNING, _INFO, _TRACE = ("<3>", "<4>", "<6>", "<7>") if _under_systemd() else ("error: ", "warning: ", "", "")


def _write(level: str, text: str) -> None:
    # A log that nobody reads loses lines; it must not stall calls.
    with suppress(OSError):
        if select.select((), (_STDERR,), (), 0)[1]:
            os.write(_STDERR, f"{level}{printable(text)}".encode()[:_LINE_BYTES] + b"\n")


def info(text: str) -> None:
    _write(_INFO, text)


def warning(text: str) -> None:
    _write(_WARNING, text)


def trace(text: str) -> None:
    if tracing:
        _write(_TRACE, text)


def bug(error: BaseException) -> None:
    """Log where an unexpected error came from, but not its message, which may quote anything."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.walk_tb(error.__traceback__)
    places = " > ".join(f"{os.path.basename(frame.f_code.co_filename)}:{line}" for frame, line in frames)
    _write(_ERROR, f"unexpected {type(error).__name__} at {places}")

"""The daemon's log: one line an event on standard error, and never a key or conversation text.

A terminal or pipe that nobody reads would block a write, and every call with it. So a thread writes to those, and
lines are dropped once too many are waiting.
"""

import atexit
import os
import queue
import stat
import threading
import traceback
from contextlib import suppress
from functools import cache

from provider_bridge.protocol.records import printable

_STDOUT, _STDERR = 1, 2
_LINE_BYTES = 4000  # a pipe takes this much in one piece
_WAITING_LINES = 1000
_FLUSH_SECONDS = 1.0

tracing = False


def _under_systemd() -> bool:
    with suppress(OSError):
        found = os.fstat(_STDERR)
        return os.environ.get("JOURNAL_STREAM") == f"{found.st_dev}:{found.st_ino}"
    return False


_ERROR, _WARNING, _INFO, _TRACE = ("<3>", "<4>", "<6>", "<7>") if _under_systemd() else ("error: ", "warning: ", "", "")


class _Output:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._waiting: queue.SimpleQueue[bytes] | None = None
        self._dropped = 0
        with suppress(OSError):
            if not stat.S_ISREG(os.fstat(fd).st_mode):
                self._waiting = queue.SimpleQueue()
                writer = threading.Thread(target=self._write_waiting, args=[self._waiting], daemon=True)
                writer.start()
                atexit.register(writer.join, _FLUSH_SECONDS)
                atexit.register(self._waiting.put, b"")  # runs first

    def write(self, data: bytes) -> None:
        if self._waiting is None:
            self._write_now(data)
        elif self._waiting.qsize() >= _WAITING_LINES:
            self._dropped += 1
        else:
            if self._dropped:
                data = f"{_WARNING}{self._dropped} log lines were dropped, because nothing read them\n".encode() + data
                self._dropped = 0
            self._waiting.put(data)

    def _write_waiting(self, waiting: queue.SimpleQueue[bytes]) -> None:
        while data := waiting.get():
            self._write_now(data)

    def _write_now(self, data: bytes) -> None:
        with suppress(OSError):
            os.write(self._fd, data)


_output = cache(_Output)


def _write(level: str, text: str) -> None:
    _output(_STDERR).write(f"{level}{printable(text)}".encode()[:_LINE_BYTES] + b"\n")


def announce(lines: list[str]) -> None:
    """Write to standard output, without blocking if nothing reads it."""
    _output(_STDOUT).write("".join(f"{printable(line)}\n" for line in lines).encode())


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

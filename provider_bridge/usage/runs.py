"""Which daemons are alive, so that a running call can be told from one that a crash cut short.

Each run of a daemon picks a random number and locks that byte of one empty file. The kernel releases the lock
when the process exits or is killed. These are POSIX locks, so a process cannot see its own.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FILE_NAME = "usage.runs"
_SHARED_BYTE = 2**40  # past every run's number


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.number = int.from_bytes(os.urandom(5))
        self._descriptor: int | None = None

    def hold(self) -> None:
        self.release()  # the file may have been replaced since the last time
        self._descriptor = os.open(self.path, os.O_WRONLY)
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self.number)

    def is_alive(self, number: int) -> bool:
        assert self._descriptor is not None
        return number == self.number or _is_locked(self._descriptor, number)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other daemons out while the ledger's files are created or removed."""
        assert self._descriptor is not None
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _SHARED_BYTE)
        try:
            yield
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _SHARED_BYTE)

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def is_alive(path: Path, number: int) -> bool:
    """A daemon must use `Run.is_alive` instead, because closing the file here would release its own lock."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return False
    with file:
        return _is_locked(file.fileno(), number)


def _is_locked(descriptor: int, byte: int) -> bool:
    os.lseek(descriptor, byte, os.SEEK_SET)
    try:
        os.lockf(descriptor, os.F_TEST, 1)
    except (BlockingIOError, PermissionError):  # POSIX allows either
        return True
    return False

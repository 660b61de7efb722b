"""Which daemons are alive, so that a running call can be told from one that a crash cut short.

Each run of a daemon draws a number and locks that byte of one empty file. The kernel lets go when the process
dies, however it dies. These are POSIX locks: they speak only to other processes.
"""

import fcntl
import os
from pathlib import Path

FILE_NAME = "usage.runs"


def new_run() -> int:
    return int.from_bytes(os.urandom(5))


def hold(state_dir: Path, run: int) -> int:
    """Mark the run alive until the returned descriptor is closed."""
    descriptor = os.open(state_dir / FILE_NAME, os.O_WRONLY)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, run)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def is_alive(state_dir: Path, run: int) -> bool:
    try:
        file = (state_dir / FILE_NAME).open("rb")
    except FileNotFoundError:
        return False
    with file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, run)
        except (BlockingIOError, PermissionError):  # POSIX allows either
            return True
        return False

"""Telling that a file has changed without reading it."""

import os
import time

Stamp = tuple[int, ...] | None


def stamp(path: str) -> Stamp:
    """Differs after a write, a replacement, or a change of mode or owner. None when the file is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size, status.st_mode, status.st_uid


def age(path: str) -> float:
    """Seconds since the file changed. A missing one went no later than its directory last changed."""
    latest = stamp(path) or stamp(os.path.dirname(path))
    return max(time.time() - latest[0] / 1e9, 0) if latest else 0


def can_open_files() -> bool:
    """While descriptors are used up an edit must stay unread, or it would be taken for a broken one."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return False
    return True

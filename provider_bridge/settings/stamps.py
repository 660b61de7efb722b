"""Telling that a file has changed without reading it."""

import os

Stamp = tuple[int, ...] | None


def stamp(path: str) -> Stamp:
    """Differs after a write, a replacement, or a change of mode or owner. None when the file is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size, status.st_mode, status.st_uid

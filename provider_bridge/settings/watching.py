"""Detects that files have been edited, and that the editing is over, without reading them."""

import math
import os
import time

POLL_SECONDS = 1.5  # seldom, because it is all that an idle daemon does
QUIET_SECONDS = 1.2  # longer than an editor leaves a file half-written, and short enough to apply within 2 s

Stamp = tuple[int, ...] | None


class WatchedFiles:
    """Files that are read together. An edit to any of them is due once all have been quiet."""

    def __init__(self, *paths: str) -> None:
        self._paths = paths
        self.mark_read()

    def mark_read(self) -> None:
        """Call this before reading, so that a write during the read counts as a new edit."""
        self._read = {path: stamp(path) for path in self._paths}
        self._seen = dict(self._read)
        self.due = math.inf

    def is_edited(self, *paths: str) -> bool:
        """Whether any of these, or by default any at all, has changed since it was read."""
        return any(stamp(path) != self._read[path] for path in paths or self._paths)

    def is_due(self, now: float) -> bool:
        if changed := {path: latest for path in self._paths if (latest := stamp(path)) != self._seen[path]}:
            self._seen |= changed
            self.due = now + QUIET_SECONDS - min(map(age, changed))
        if now >= self.due and not can_open_files():
            self.due = now + POLL_SECONDS
        return now >= self.due


def stamp(path: str) -> Stamp:
    """Differs after a write, a replacement, or a change of mode or owner. None when the file is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size, status.st_mode, status.st_uid


def age(path: str) -> float:
    """Seconds since the file changed. For a missing file, the time since its directory changed."""
    latest = stamp(path) or stamp(os.path.dirname(path))
    return max(time.time() - latest[0] / 1e9, 0) if latest else 0


def can_open_files() -> bool:
    """With no file descriptor free, reading an edit would fail and the file would be reported as broken."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return False
    return True

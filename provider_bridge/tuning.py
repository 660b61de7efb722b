"""Settings of the process itself."""

import ctypes
import os
import resource
from contextlib import suppress

from provider_bridge.protocol.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def fill_standard_streams() -> None:
    """Open /dev/null on any that is closed. Otherwise a file would take its number, and the log would go into it."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)


def allow_many_files() -> None:
    """Each call takes two descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


def keep_freed_memory() -> None:
    """By default glibc hands a long history's buffers back after each call, and page faults are a third of the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none
        mallopt(_M_MMAP_THRESHOLD, 4 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 12 * MIB)


def return_freed_memory() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

"""Reports the daemon's state to systemd, as sd_notify(3) describes. Without systemd it does nothing."""

import os
import socket
import time
from contextlib import suppress

import trio


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


def notify_reloading() -> None:
    notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")


async def feed_watchdog() -> None:
    """This runs on the event loop, so that systemd restarts the daemon if the loop is stuck."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    if not microseconds.isdecimal() or os.environ.get("WATCHDOG_PID") not in (None, str(os.getpid())):
        return
    while interval := int(microseconds) / 1e6:  # 0 turns the watchdog off
        notify("WATCHDOG=1")
        await trio.sleep(interval / 3)

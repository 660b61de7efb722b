"""Running dsh and systemctl."""

import shlex
import subprocess
import textwrap

from provider_bridge.errors import BridgeError, os_error_as

_TIMEOUT_SECONDS = 180
_LINES_SHOWN = 8


def run(command: list[str]) -> str:
    """Returns what it printed. If it fails, the error quotes the end of its output."""
    shown = shlex.join(command)
    try:
        with os_error_as(f"`{shown}` could not be run"):
            done = subprocess.run(command, input="", capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise BridgeError(f"`{shown}` did not end within {_TIMEOUT_SECONDS} s.") from None
    if done.returncode:
        ending = "\n".join((done.stdout + done.stderr).strip().splitlines()[-_LINES_SHOWN:])
        raise BridgeError(f"`{shown}` failed:\n{textwrap.indent(ending, '  ')}")
    return done.stdout

"""Running dsh and systemctl."""

import shlex
import subprocess
import textwrap

from provider_bridge.errors import BridgeError

_TIMEOUT_SECONDS = 180
_LINES_SHOWN = 8


def run(command: list[str]) -> str:
    """Returns what it printed. If it fails, the error quotes the end of its output."""
    shown = shlex.join(command)
    try:
        done = subprocess.run(command, input="", capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS)
    except OSError as error:
        raise BridgeError(f"`{shown}` could not be run: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise BridgeError(f"`{shown}` did not end within {_TIMEOUT_SECONDS} s.") from None
    if done.returncode:
        ending = "\n".join((done.stdout + done.stderr).strip().splitlines()[-_LINES_SHOWN:])
        raise BridgeError(f"`{shown}` failed:\n{textwrap.indent(ending, '  ')}")
    return done.stdout

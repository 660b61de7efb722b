"""Runs a real daemon in a scratch directory, so that the demo touches none of the user's files."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from provider_bridge.errors import BridgeError, SettingsError

_LONGEST_TEMPORARY_DIRECTORY = 60  # leaves room for the rest of the socket's path


@contextmanager
def scratch_daemon(config: str | None, socket: str | None) -> Iterator[str]:
    """Yields the socket's path once the daemon serves."""
    parent = os.path.realpath(tempfile.gettempdir())
    if len(os.fsencode(parent)) > _LONGEST_TEMPORARY_DIRECTORY:
        parent = os.path.realpath("/tmp")
    with tempfile.TemporaryDirectory(prefix="bridge-demo-", dir=parent) as home:
        path = socket or f"{home}/run/llm.sock"
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("LIBRE_", "NOTIFY_"))}
        variables |= {"XDG_CONFIG_HOME": home, "XDG_STATE_HOME": home}
        command = [sys.executable, "-P", "-m", "provider_bridge", "serve", "--demo", "--socket", path]
        command += ["--config", config] if config else []
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=variables, stdout=pipe, stderr=pipe, text=True) as daemon:
            try:
                if not daemon.stdout or not daemon.stdout.readline():
                    cause = daemon.communicate()[1].strip().removeprefix("Error: ")
                    raise (SettingsError if daemon.returncode == SettingsError.exit_status else BridgeError)(cause)
                yield path
            finally:
                daemon.terminate()

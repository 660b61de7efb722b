"""Starts the forwarder, and replaces this process with the command."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from typing import NoReturn

from provider_bridge.errors import BridgeError, os_error_as
from provider_bridge.protocol.catalog import Model
from provider_bridge.run.programs import command_line, environment


def launch(command: Sequence[str], socket_path: str, model: Model | None, app: str) -> NoReturn:
    with os_error_as("Cannot listen on 127.0.0.1"):
        listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
    with listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        variables = environment(command, os.environ, url, f"pb-{os.urandom(24).hex()}", model)
        _start_forwarder(listener, [str(os.getpid()), socket_path, app], variables)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command_line(command, url, model), variables)
    except (OSError, ValueError) as error:
        failure = BridgeError(f"Cannot run {command[0]!r}: {getattr(error, 'strerror', error)}.")
        failure.exit_status = 126 if isinstance(error, PermissionError) else 127  # as a shell's
        raise failure from None


def _start_forwarder(listener: socket.socket, arguments: list[str], variables: dict[str, str]) -> None:
    """It is a grandchild, so that a command which waits for all its children does not wait for it.

    It has its own session, so that Ctrl-C and Ctrl-Z reach only the command. Connections wait for it in the
    listener's queue, so the command need not.
    """
    if child := os.fork():
        if os.waitpid(child, 0)[1]:
            raise BridgeError("Cannot start the process that forwards the command's requests.")
        return
    status = 1
    try:
        subprocess.Popen(
            [sys.executable, "-P", "-S", "-m", "provider_bridge.run.forwarder", *arguments],
            env=variables | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        status = 0
    finally:
        os._exit(status)

"""Finds out what holds the socket's path: our daemon, another program or a stale socket."""

import os
import shlex

import msgspec

from provider_bridge import private_socket
from provider_bridge.client.blocking import BlockingClient
from provider_bridge.errors import BridgeError, DaemonUnavailable
from provider_bridge.protocol.health import Health
from provider_bridge.service import dsh_profiles
from provider_bridge.wire import ownership


def is_listening(path: str) -> bool:
    """Raises UnsafeSocket."""
    try:
        private_socket.connect(path).close()
    except DaemonUnavailable:
        return False
    return True


def health(path: str) -> Health | None:
    """None unless a daemon that speaks our protocol answers."""
    try:
        return BlockingClient(path).health()
    except (BridgeError, msgspec.DecodeError):
        return None


def foreign_listener(path: str) -> BridgeError:
    """Describes a listener that did not answer a health request."""
    if removal := dsh_profiles.removal_of_original():
        message = f"The original plugin, {dsh_profiles.ORIGINAL_PLUGIN}, holds {path}. Remove it, and restart DSH."
        return BridgeError(message, fix=removal)
    return BridgeError(
        f"What listens on {path} does not answer as provider-bridge. It is stuck, or it is another program, "
        f"such as a DSH that was started with {dsh_profiles.ORIGINAL_PLUGIN}. Find it, and stop it.",
        fix=f"lsof {shlex.quote(path)}",
    )


def stale_socket(path: str) -> BridgeError | None:
    """A stale socket that the daemon would refuse to replace."""
    if os.path.lexists(path) and not is_listening(path) and not ownership.is_ours(path):
        message = f"{path} is left from a process that died. The daemon replaces only a socket that it made itself."
        return BridgeError(message, fix=f"rm {shlex.quote(path)}")
    return None

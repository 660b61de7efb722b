"""Model calls over a private Unix socket. docs/python.md describes the names exported here."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.2.1"

if TYPE_CHECKING:
    from provider_bridge.client.asynchronous import Client as Client
    from provider_bridge.client.blocking import BlockingClient as BlockingClient
    from provider_bridge.client.connecting import default_socket_path as default_socket_path
    from provider_bridge.client.conversation import Message as Message
    from provider_bridge.client.conversation import Reply as Reply
    from provider_bridge.client.conversation import image as image
    from provider_bridge.client.conversation import tool_result as tool_result
    from provider_bridge.client.conversation import user as user
    from provider_bridge.errors import BridgeError as BridgeError
    from provider_bridge.errors import DaemonUnavailable as DaemonUnavailable
    from provider_bridge.errors import UnsafeSocket as UnsafeSocket
    from provider_bridge.protocol.failures import CallFailed as CallFailed
    from provider_bridge.protocol.failures import Refused as Refused

# Imported on first use, because the command line and blocking scripts should not pay for an event loop.
_EXPORTS = {
    "client.asynchronous": ["Client"],
    "client.blocking": ["BlockingClient"],
    "client.connecting": ["default_socket_path"],
    "client.conversation": ["Message", "Reply", "image", "tool_result", "user"],
    "errors": ["BridgeError", "DaemonUnavailable", "UnsafeSocket"],
    "protocol.failures": ["CallFailed", "Refused"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

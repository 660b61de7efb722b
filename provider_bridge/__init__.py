"""Model calls over a private Unix socket. docs/python.md describes the names exported here."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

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
_HOMES = {
    "Client": "client.asynchronous",
    "BlockingClient": "client.blocking",
    "default_socket_path": "client.connecting",
    "Reply": "client.conversation",
    "image": "client.conversation",
    "tool_result": "client.conversation",
    "user": "client.conversation",
    "BridgeError": "errors",
    "DaemonUnavailable": "errors",
    "UnsafeSocket": "errors",
    "CallFailed": "protocol.failures",
    "Refused": "protocol.failures",
    "Message": "client.conversation",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

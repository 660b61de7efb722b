"""Which socket a client uses."""

import os


def socket_or_default(socket_path: str | os.PathLike[str] | None) -> str:
    if socket_path is not None:
        return os.fspath(socket_path)
    from provider_bridge.settings.load import locate_socket  # a client that is given its path needs no settings

    return locate_socket(None, None)

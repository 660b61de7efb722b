"""A running daemon links to its socket from the state directory, for clients that find the config file broken."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from provider_bridge.settings import paths


@contextmanager
def published(config_file: Path, socket_path: str) -> Iterator[None]:
    link = _link(config_file)
    with suppress(OSError):  # the daemon works without it
        paths.make_private_dir(link.parent)
        link.unlink(missing_ok=True)
        link.symlink_to(socket_path)
    try:
        yield
    finally:
        if find(config_file) == socket_path:
            with suppress(OSError):
                link.unlink()


def find(config_file: Path) -> str | None:
    """The socket of the daemon that reads this config file."""
    try:
        return os.readlink(_link(config_file))
    except OSError:
        return None


def _link(config_file: Path) -> Path:
    return paths.state_dir() / f"socket-{zlib.crc32(bytes(config_file)):08x}"

"""Which app is at the other end of a connection."""

from functools import lru_cache
from time import monotonic

from provider_bridge.protocol.identities import app_name
from provider_bridge.usage import apps

HOST = "libre-webui"
_HOST_SCRIPTS = (None, "main", "index", "node")  # it has no name at all from inside a container


def app_of(stated: str | None, pid: int, *, may_be_host: bool = False) -> str | None:
    """The name that the caller states, or else its program's. `may_be_host` is for a request like Libre WebUI's."""
    if stated and (name := app_name(stated)):
        return name
    name = _program(pid, int(monotonic()))
    return HOST if may_be_host and name in _HOST_SCRIPTS else name


@lru_cache(64)
def _program(pid: int, second: int) -> str | None:
    """`second` makes the cached name expire, sooner than a process id can be used again."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            command = file.read(8192)
    except OSError:
        return None
    return apps.short_name(command.decode(errors="replace").split("\0")) or None

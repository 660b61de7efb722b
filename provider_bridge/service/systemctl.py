"""The user's service manager."""

import shutil
from typing import NamedTuple

from provider_bridge.errors import BridgeError
from provider_bridge.service import programs, unit

SHOW_LOG = f"journalctl --user -u {unit.NAME} -n 20"


class State(NamedTuple):
    is_active: bool
    has_failed: bool
    is_enabled: bool
    needs_reload: bool  # the file has changed since the manager read it


def is_present() -> bool:
    return shutil.which("systemctl") is not None


def command(*arguments: str) -> list[str]:
    return ["systemctl", "--user", *arguments]


def state() -> State | None:
    """The state of our unit. None where no manager answers, as in a container or under `su`."""
    try:
        shown = programs.run(command("show", "--property=ActiveState,UnitFileState,NeedDaemonReload", unit.NAME))
    except BridgeError:
        return None
    lines = shown.splitlines()
    return State(
        is_active="ActiveState=active" in lines or "ActiveState=reloading" in lines,
        has_failed="ActiveState=failed" in lines,
        is_enabled="UnitFileState=enabled" in lines,
        needs_reload="NeedDaemonReload=yes" in lines,
    )

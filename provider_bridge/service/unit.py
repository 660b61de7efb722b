"""The systemd user unit: its text, and what is installed under its name."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from provider_bridge.errors import SettingsError, os_error_as
from provider_bridge.service import env_file, unit_syntax, unit_variables
from provider_bridge.settings import paths

NAME = "provider-bridge.service"

_MARK = "# Written by provider-bridge. Checksum of the rest: "
_BODY = """\
# `provider-bridge install` renews this file. Keep your own changes apart: systemctl --user edit provider-bridge

[Unit]
Description=provider-bridge: model calls on a private Unix socket
StartLimitIntervalSec=60
StartLimitBurst=10

[Service]
Type=notify
ExecStart={command}
ExecReload=kill -HUP $MAINPID
{environment}
EnvironmentFile=-{private_file}
SyslogIdentifier=provider-bridge
WatchdogSec=30
TimeoutStopSec={stop_seconds}
Restart=on-failure
RestartSec=2
# A mistake in the settings, which starting again would not fix.
RestartPreventExitStatus={settings_error}

# A core dump would hold keys and conversations.
LimitCORE=0
UMask=0077
# Only what needs no user namespace. Resolving a host name may use AF_NETLINK.
NoNewPrivileges=yes
LockPersonality=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=default.target
"""


class Installed(NamedTuple):
    """The file at `path()`. Print its text only if it is intact: the user may have put a key in an edited one."""

    condition: Literal["absent", "intact", "edited", "foreign"]
    text: str = ""

    @property
    def is_ours(self) -> bool:
        return self.condition in ("intact", "edited")

    @property
    def command(self) -> list[str]:
        with suppress(ValueError):
            if line := re.search(r"(?m)^ExecStart=(.*)", self.text):
                return unit_syntax.read_command_line(line[1])
        return []

    @property
    def environment(self) -> dict[str, str]:
        with suppress(ValueError):
            return unit_syntax.read_assignments(re.findall(r"(?m)^Environment=(.*)", self.text))
        return {}

    def option(self, name: str) -> str | None:
        return dict(pairwise(self.command)).get(name)


def path() -> Path:
    return paths.config_home() / "systemd/user" / NAME


def text(config: Path, socket_path: str) -> str:
    from provider_bridge.daemon import GRACE_SECONDS  # commands that only read the unit need not load the daemon

    # -P keeps the working directory off the import path.
    command = [sys.executable, "-P", "-m", "provider_bridge", "serve", "--socket", socket_path]
    if config != paths.default_config():  # that one may be absent, which --config does not allow
        command += ["--config", str(config)]
    assignments = (unit_syntax.assignment(name, value) for name, value in unit_variables.carried().items())
    body = _BODY.format(
        command=unit_syntax.command_line(command),
        environment="\n".join(f"Environment={assignment}" for assignment in assignments),
        private_file=unit_syntax.file_pattern(env_file.path()),
        stop_seconds=GRACE_SECONDS + 10,
        settings_error=SettingsError.exit_status,
    )
    return _signed(body)


def installed() -> Installed:
    if not os.path.lexists(path()):
        return Installed("absent")
    if path().is_symlink() or not path().is_file():  # masked, or kept by some other tool
        return Installed("foreign")
    with os_error_as(f"Cannot read {path()}"):
        found = path().read_text("utf-8", errors="replace")
    if _MARK not in found:
        return Installed("foreign")
    return Installed("intact" if found == _signed(found.partition("\n")[2]) else "edited", found)


def _signed(body: str) -> str:
    return f"{_MARK}{hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"

"""Which of this shell's variables the service gets. systemd starts it with none of them, and a unit is not private."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from provider_bridge.service import env_file
from provider_bridge.settings import paths, variables
from provider_bridge.settings.masking import may_be_key

_ON_THE_COMMAND_LINE = (variables.SETTINGS, variables.COMPOSITION, variables.SOCKET)
_OVERRIDES = [name for name in variables.ALL if name not in _ON_THE_COMMAND_LINE]
_PROXIES = [spell(f"{kind}_proxy") for kind in ("http", "https", "all", "no") for spell in (str.lower, str.upper)]
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


def carried() -> dict[str, str]:
    homes = {
        "XDG_CONFIG_HOME": paths.config_home(),
        "XDG_STATE_HOME": paths.state_dir().parent,
        "DSH_HOME": paths.dsh_home(),
    }
    return {name: str(folder) for name, folder in homes.items()} | from_shell()


def from_shell() -> dict[str, str]:
    certificates = {name: os.path.abspath(os.environ[name]) for name in _CERTIFICATES if os.environ.get(name)}
    return certificates | {name: value for name, value in _given().items() if not _may_be_secret(name, value)}


def left_behind() -> dict[str, str]:
    """Each variable of this shell that the service would lack, and what to tell the user."""
    private, file = env_file.read(), env_file.path()
    advice = {}
    for name, value in _given().items():
        if name not in private and _may_be_secret(name, value):
            advice[name] = (
                f"{name} may hold a secret, so the unit does not carry it. Put {name}=... in {file}, with mode 0600."
            )
        elif name in private and not private[name].strip():
            advice[name] = f"{name} is empty in {file}, which overrides the unit. Give it its value there."
    return advice


def only_in_unit(environment: dict[str, str]) -> dict[str, str]:
    """The variables of an installed unit that decide which host gets which key, and that this shell does not set."""
    return {
        name: value
        for name, value in environment.items()
        if name in _OVERRIDES and name.endswith(("_URL", "_KEY_ENV")) and name not in os.environ
    }


@contextmanager
def applied(values: dict[str, str]) -> Iterator[None]:
    """Set variables in this process while the block lasts."""
    before = os.environ.copy()
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def saving_command(name: str, file: Path) -> str:
    """A command that adds a variable to a private file, without showing its value."""
    folder, quoted = shlex.quote(str(file.parent)), shlex.quote(str(file))
    return f"""(umask 077; mkdir -p {folder}; printf "\\n{name}='%s'\\n" "${name}" >> {quoted})"""


def _given() -> dict[str, str]:
    return {name: value for name in (*_OVERRIDES, *_PROXIES) if (value := os.environ.get(name, "").strip())}


def _may_be_secret(name: str, value: str) -> bool:
    is_address = name in _PROXIES or name.endswith("_URL")
    return may_be_key(value) or (is_address and re.search("[@?]", value) is not None)

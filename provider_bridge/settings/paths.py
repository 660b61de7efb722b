"""Where files live by default."""

import os
from pathlib import Path

CONFIG_NAME = "cordis.config.yml"


def _xdg_home(variable: str, default: str) -> Path:
    value = os.environ.get(variable, "")
    # The XDG specification says to ignore a relative path, which would also reach into the working directory.
    return Path(value) if os.path.isabs(value) else Path.home() / default


def config_home() -> Path:
    return _xdg_home("XDG_CONFIG_HOME", ".config")


def config_dir() -> Path:
    return config_home() / "provider-bridge"


def state_dir() -> Path:
    return _xdg_home("XDG_STATE_HOME", ".local/state") / "provider-bridge"


def make_private_dir(folder: Path) -> None:
    """Create it if need be, and leave it private whatever the umask."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o777 != 0o700:
        folder.chmod(0o700)


def default_config() -> Path:
    return config_dir() / CONFIG_NAME


def keys_file() -> Path:
    return config_dir() / "keys.env"


def dsh_home() -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get("DSH_HOME") or "~/.dsh")))


def default_socket() -> str:
    return str(dsh_home() / "lwui-provider" / "llm.sock")

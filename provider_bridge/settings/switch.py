"""What `enable` and `disable` last chose. It is whether a file exists, so it is never half-written."""

import os
from pathlib import Path

from provider_bridge.errors import SettingsError
from provider_bridge.settings import paths


def marker() -> Path:
    return paths.state_dir() / "disabled"


def is_on() -> bool:
    return not os.path.exists(marker())


def turn(on: bool) -> None:
    try:
        if on:
            marker().unlink(missing_ok=True)
        else:
            paths.make_private_dir(paths.state_dir())
            marker().touch(0o600)
    except OSError as error:
        raise SettingsError(f"{error.filename}: cannot be changed: {error.strerror}") from None

"""Where a Libre WebUI keeps its two config files."""

import os
from pathlib import Path
from typing import NamedTuple

from provider_bridge.errors import BridgeError
from provider_bridge.settings import paths


class HostFiles(NamedTuple):
    settings: Path
    composition: Path

    @property
    def look_like_a_host(self) -> bool:
        folder = self.settings.parent
        return folder.name == "backend" or _has_config_files(folder)


def find_files(directory: str) -> HostFiles:
    """`directory` holds the files, or is a checkout whose `backend` does."""
    folder = Path(os.path.abspath(os.path.expanduser(directory)))
    if not folder.is_dir():
        raise BridgeError(f"{folder} is not a directory. Name the one that holds Libre WebUI's {paths.CONFIG_NAME}.")
    if not _has_config_files(folder) and (folder / "backend").is_dir():
        folder /= "backend"
    return HostFiles(folder / paths.CONFIG_NAME, folder / "cordis.patch.yml")


def _has_config_files(folder: Path) -> bool:
    return any(folder.glob("cordis.*.yml"))

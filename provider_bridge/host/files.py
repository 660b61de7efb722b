"""Where a Libre WebUI keeps its two documents."""

import os
from pathlib import Path
from typing import NamedTuple

from provider_bridge.errors import BridgeError
from provider_bridge.settings import paths, yaml_file


class HostFiles(NamedTuple):
    settings: Path
    composition: Path

    @property
    def show_a_host(self) -> bool:
        folder = self.settings.parent
        return folder.name == "backend" or _has_documents(folder)


def find(directory: str) -> HostFiles:
    """A checkout keeps them in `backend`, so its root will do too."""
    folder = Path(os.path.abspath(os.path.expanduser(directory)))
    if not folder.is_dir():
        raise BridgeError(f"{folder} is not a directory. Name the one that holds Libre WebUI's {paths.CONFIG_NAME}.")
    if not _has_documents(folder) and (folder / "backend").is_dir():
        folder /= "backend"
    return HostFiles(folder / paths.CONFIG_NAME, folder / "cordis.patch.yml")


def read(path: Path) -> str:
    return yaml_file.read_text(path) if os.path.lexists(path) else ""


def _has_documents(folder: Path) -> bool:
    return any(folder.glob("cordis.*.yml"))

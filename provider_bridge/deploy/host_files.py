"""Where a Libre WebUI keeps its two documents, and how one is replaced."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from provider_bridge.errors import BridgeError
from provider_bridge.settings import document, paths


class HostFiles(NamedTuple):
    settings: Path
    composition: Path


def find(directory: str) -> HostFiles:
    """A checkout keeps them in `backend`, so its root will do too."""
    folder = Path(os.path.abspath(os.path.expanduser(directory)))
    if not folder.is_dir():
        raise BridgeError(f"{folder} is not a directory. Name the one that holds Libre WebUI's {paths.DOCUMENT_NAME}.")
    folder = next((place for place in (folder, folder / "backend") if any(place.glob("cordis.*.yml"))), folder)
    return HostFiles(folder / paths.DOCUMENT_NAME, folder / "cordis.patch.yml")


def read(path: Path) -> str:
    return document.read_text(path) if os.path.lexists(path) else ""


def replace(path: Path, text: str) -> None:
    """Atomically. A symlink stays one, and the file keeps its mode and owner."""
    target = path.resolve()
    if target.exists():
        os.close(os.open(target, os.O_WRONLY))  # a rename would get past a file made read-only on purpose
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(descriptor)
        if target.exists():
            os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except BaseException:
        os.unlink(draft)
        raise

"""The DSH bundle: bundle_template/ with a socket's path filled in."""

import hashlib
import os
from pathlib import Path

import yaml

from provider_bridge import atomic, private_socket
from provider_bridge.errors import BridgeError, os_error_as
from provider_bridge.settings import paths

PACKAGE = "@provider-bridge/dsh-bundle"

_PACKAGE_FOLDER = Path(__file__).parent.parent
# A wheel has the template inside the package; a checkout has it at the top, where DSH can install it from git.
_TEMPLATES = (_PACKAGE_FOLDER / "bundle_template", _PACKAGE_FOLDER.parent / "bundle_template")


def bundle_files(socket_path: str) -> dict[str, bytes]:
    private_socket.check_path(socket_path)
    template = next(folder for folder in _TEMPLATES if folder.is_dir())
    row = {"id": "provider-bridge", "name": PACKAGE, "config": {"socketPath": socket_path}}
    # Every string is quoted, so that YAML 1.1 and 1.2 both read it as text.
    patch = yaml.safe_dump([{"insert": [row]}], default_style='"', sort_keys=False, allow_unicode=True, width=1000)
    files = {file.name: file.read_bytes() for file in template.iterdir() if file.is_file()}
    return files | {"cordis.patch.yml": patch.encode()}


def write_bundle(folder: Path, socket_path: str) -> None:
    """Write a new folder, whole or not at all."""
    files = bundle_files(socket_path)
    if os.path.lexists(folder):
        raise BridgeError(f"{folder} already exists. Name a new directory, or remove that one first.")
    with os_error_as(f"Cannot write {folder}"):
        folder.parent.mkdir(parents=True, exist_ok=True)
        atomic.create_folder(folder, files)


def bundle_folder(socket_path: str) -> Path:
    """Where `install` and `host connect` keep the bundle for a socket."""
    return paths.state_dir() / f"bundle-{hashlib.sha256(os.fsencode(socket_path)).hexdigest()[:8]}"


def outdated_files(folder: Path, socket_path: str) -> dict[str, bytes]:
    """This release's version of each file that is missing from the folder or differs."""
    return {
        name: content
        for name, content in bundle_files(socket_path).items()
        if not (folder / name).is_file() or (folder / name).read_bytes() != content
    }


def ensure_bundle(socket_path: str) -> Path:
    """Write the bundle for a socket, or bring it up to date in place, since DSH and the host link to it."""
    folder = bundle_folder(socket_path)
    with os_error_as(f"Cannot write {folder}"):
        paths.make_private_dir(paths.state_dir())
        if not folder.exists():
            write_bundle(folder, socket_path)
        for name, content in outdated_files(folder, socket_path).items():
            atomic.replace(folder / name, content)
    return folder

"""DSH's profiles. We read their manifests, and leave every change to `dsh plugin`."""

import os
import shlex
from pathlib import Path

import msgspec

from provider_bridge.service import bundle
from provider_bridge.settings import paths

DEFAULT = "web"
ORIGINAL_PLUGIN = "@libre-webui/dsh-native-provider"


class _Manifest(msgspec.Struct):
    dependencies: dict[str, str] = {}


class Profile:
    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = paths.dsh_home() / "profiles" / name

    def has(self, package: str) -> bool:
        try:
            manifest = msgspec.json.decode((self.folder / "package.json").read_bytes(), type=_Manifest)
        except (OSError, msgspec.DecodeError):
            return False  # `dsh plugin` creates a missing one, and explains a broken one
        return package in manifest.dependencies

    def bundle_folder(self) -> Path:
        """The folder that the profile's link to our bundle resolves to."""
        return Path(os.path.realpath(self.folder / "node_modules" / bundle.PACKAGE))

    def links_to(self, folder: Path) -> bool:
        return self.has(bundle.PACKAGE) and self.bundle_folder() == folder.resolve()

    def plugin_command(self, *arguments: str) -> list[str]:
        return ["dsh", "plugin", "--profile", self.name, *arguments]

    def boot_command(self) -> str:
        return shlex.join(["dsh", "--profile", self.name])


def having(package: str) -> list[Profile]:
    profiles = (Profile(folder.name) for folder in sorted((paths.dsh_home() / "profiles").glob("*")))
    return [profile for profile in profiles if profile.has(package)]


def set_up_by_install() -> list[Profile]:
    """Leaves out profiles that were given a bundle by hand, since that may be for another daemon."""
    state_dir = paths.state_dir().resolve()
    return [profile for profile in having(bundle.PACKAGE) if profile.bundle_folder().parent == state_dir]


def removal_of_original() -> str:
    """The command that takes the original plugin out of every profile; empty if none has it."""
    commands = (profile.plugin_command("remove", ORIGINAL_PLUGIN) for profile in having(ORIGINAL_PLUGIN))
    return " && ".join(map(shlex.join, commands))

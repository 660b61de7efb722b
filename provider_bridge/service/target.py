"""The config file and socket that `unit`, `install` and `doctor` are about."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from provider_bridge.errors import SettingsError
from provider_bridge.service import env_file, unit, unit_variables
from provider_bridge.settings import paths
from provider_bridge.settings.load import config_path, load_settings, locate_socket
from provider_bridge.settings.schema import Settings


class Target(NamedTuple):
    """The values of --config and --socket."""

    config: str | None
    socket: str | None

    def or_as_installed(self) -> "Target":
        """Fill in omitted options from the installed unit, so that an upgrade keeps its config file and socket."""
        config, socket = self
        installed = unit.installed()
        earlier_config, earlier_socket = installed.option("--config"), installed.option("--socket")
        if not config and self.config_path == paths.default_config():
            config = earlier_config
        if socket is None and earlier_socket != paths.default_socket() and _names_no_socket(config):
            socket = earlier_socket
        return Target(config, socket)

    @property
    def config_path(self) -> Path:
        return config_path(self.config)

    def settings(self) -> Settings:
        return load_settings(self._present_config(), self.socket)

    def socket_path(self) -> str:
        return locate_socket(self._present_config(), self.socket)

    def service_variables(self) -> dict[str, str]:
        """What this shell needs to pair keys with hosts as the service does. Empty for another config file."""
        installed = unit.installed()
        if not installed.is_ours or self.config_path != Path(installed.option("--config") or paths.default_config()):
            return {}
        private = {name: value for name, value in env_file.read().items() if value.strip()}
        return unit_variables.only_in_unit(installed.environment) | private

    def unit_text(self) -> str:
        return unit.text(self.config_path, self.socket_path())

    def options(self) -> list[str]:
        config = ["--config", str(self.config_path)] if self.config else []
        return config + (["--socket", self.socket] if self.socket else [])

    def command(self, *words: str) -> str:
        """One of our commands, for the user to run."""
        return shlex.join(["provider-bridge", *words, *self.options()])

    def _present_config(self) -> str | None:
        """Raises if the service's config file is gone, because falling back to the defaults would drop every route."""
        if self.config and not os.path.exists(self.config) and self.config == unit.installed().option("--config"):
            raise SettingsError(
                f"{self.config}: no such file, though the service reads it and cannot start without it. "
                "Put it back, or give its new place to `provider-bridge install --config`.",
                fix=f"find ~ -name {shlex.quote(self.config_path.name)}",
            )
        return self.config


def _names_no_socket(config: str | None) -> bool:
    try:
        return ("nativeProvider", "socketPath") not in load_settings(config, None).origins
    except SettingsError:
        return True

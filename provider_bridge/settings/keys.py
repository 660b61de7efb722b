"""API keys: from keys.env, else from the environment. The file comes first so that a rotation needs no restart."""

import os
import time
from typing import NamedTuple

from provider_bridge.errors import SettingsError
from provider_bridge.settings import paths
from provider_bridge.settings.key_file import KeyFile, read_key_file
from provider_bridge.settings.stamps import Stamp, can_open_files, stamp

_CLOCK_TICK_NS = 20_000_000  # two writes this close together may leave the same stamp


class KeySource(NamedTuple):
    line: int | None  # in keys.env
    in_environment: bool
    shadows_variable: bool  # the environment has a different value, which is not used


class Keys:
    def __init__(self) -> None:
        self.path = str(paths.keys_file())
        self.problem: str | None = None  # what was wrong with the file when it last settled
        self.warnings: list[str] = []
        self._settled: dict[str, str] = {}
        self._file = KeyFile()
        self._stamp: Stamp = ()
        self.settle()

    def get(self, name: str) -> str | None:
        """The key to send now."""
        file = self._current()
        if file.refusal:
            raise SettingsError(file.refusal)
        value, settled = file.values.get(name, ""), self._settled.get(name, "")
        # A key that is missing or cut short may be an editor's save in progress.
        key = (settled if settled.startswith(value) else value) or _from_environment(name)
        if key is None and file.fault:
            raise SettingsError(file.fault)
        return key

    def settled(self, name: str) -> str | None:
        """The key as of the last finished edit."""
        return self._settled.get(name) or _from_environment(name)

    def settle(self) -> None:
        """Take the file as finished. A broken one takes no key away."""
        file = self._current()
        self.problem = file.refusal or file.fault
        self.warnings = file.warnings
        self._settled = self._settled | file.values if self.problem else file.values

    def source(self, name: str) -> KeySource:
        file, variable = self._current(), _from_environment(name)
        shadows = variable is not None and file.values.get(name, variable) != variable
        return KeySource(file.lines.get(name), variable is not None, shadows)

    def _current(self) -> KeyFile:
        latest = stamp(self.path)
        if latest != self._stamp and can_open_files():
            just_written = latest and abs(time.time_ns() - latest[0]) < _CLOCK_TICK_NS
            self._stamp = () if just_written else latest
            self._file = read_key_file(self.path)
        return self._file


def _from_environment(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None

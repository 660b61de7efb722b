"""API keys: from keys.env, else from the environment. The file comes first so that a rotation needs no restart."""

import os
import time
from typing import NamedTuple

from provider_bridge.errors import SettingsError
from provider_bridge.settings import paths
from provider_bridge.settings.key_file import KeyFile, read_key_file
from provider_bridge.settings.masking import masked
from provider_bridge.settings.stamps import Stamp, can_open_files, stamp

_CLOCK_TICK_NS = 20_000_000  # two writes this close together may leave the same stamp


class KeySource(NamedTuple):
    line: int | None  # in keys.env
    in_environment: bool
    shadows_variable: bool  # the environment has a different value, which is not used


class _FreshFile:
    """The key file as it is at this moment. It is read again only when it has changed."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file = KeyFile()
        self._stamp: Stamp = ()

    def read(self) -> KeyFile:
        latest = stamp(self._path)
        if latest != self._stamp and can_open_files():
            just_written = latest and abs(time.time_ns() - latest[0]) < _CLOCK_TICK_NS
            self._stamp = () if just_written else latest
            self._file = read_key_file(self._path)
        return self._file


class Keys:
    """A new key is sent at once. A key is taken away only by `settle`, since until then a save may be in progress."""

    def __init__(self) -> None:
        self.path = str(paths.keys_file())
        self.problem: str | None = None  # what was wrong with the file when it last settled
        self.warnings: list[str] = []
        self._file = _FreshFile(self.path)
        self._settled: dict[str, str] = {}
        self.settle()

    def get(self, name: str) -> str | None:
        """The key to send now."""
        file = self._file.read()
        if file.refusal:
            raise SettingsError(file.refusal, fix=file.fix)
        written = file.values.get(name, "")
        may_be_cut_short = self._settled.get(name, "").startswith(written)
        key = self.settled(name) if may_be_cut_short else written
        if key is None and file.line_error:
            raise SettingsError(file.line_error)
        return key

    def settled(self, name: str) -> str | None:
        """The key as of the last finished edit."""
        return self._settled.get(name) or _from_environment(name)

    def settle(self) -> None:
        """Take the file as finished. An old key stays only while its own line is unreadable."""
        file = self._file.read()
        self.problem, self.warnings = file.refusal or file.line_error, file.warnings
        if file.refusal:
            return  # `get` sends nothing, and running calls go on
        kept = {name: key for name, key in self._settled.items() if name in file.broken_names - file.values.keys()}
        self._settled = file.values | kept
        if kept:
            self.problem = f"{file.line_error} (the last good value of {masked(', '.join(kept))} is still sent)"

    def source(self, name: str) -> KeySource:
        file, variable = self._file.read(), _from_environment(name)
        shadows = variable is not None and file.values.get(name, variable) != variable
        return KeySource(file.lines.get(name), variable is not None, shadows)


def _from_environment(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None

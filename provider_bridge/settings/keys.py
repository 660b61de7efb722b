"""API keys: from keys.env, else from the environment. The file comes first so that a rotation needs no restart."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from provider_bridge.apis.routes import Route
from provider_bridge.errors import SettingsError
from provider_bridge.settings import paths
from provider_bridge.settings.key_file import read_key_file
from provider_bridge.settings.masking import masked


class KeySource(NamedTuple):
    line: int | None  # in keys.env
    in_environment: bool
    shadows_variable: bool  # the environment has a different value, which is not used


class Keys:
    """The keys as they were when this was made, so that they match the config file that was read with them."""

    def __init__(self, unsaved: Mapping[str, str] = {}) -> None:
        self.path = str(paths.keys_file())
        self._file = read_key_file(self.path)
        self._file.values |= unsaved
        self._kept: dict[str, str | None] = {}  # by route
        self.problem = self._file.problem
        self.warnings = self._file.warnings

    def get(self, name: str) -> str | None:
        """Raises SettingsError if a problem with the file may be hiding it."""
        return self._checked(self._value(name))

    def to_send(self, route: Route) -> str | None:
        """Like `get`, but for a route, which may have kept an earlier key."""
        key = self._checked(self.of(route))
        if key is None and self._value(route.api_key_env):
            raise SettingsError(f"The new {route.api_key_env} is not used until the config file is fixed.")
        return key

    def of(self, route: Route) -> str | None:
        """The route's key, even while it may not be sent."""
        return self._kept.get(route.id, self._value(route.api_key_env))

    def keep_if_unreadable(self, route: Route, earlier: "Keys") -> None:
        """Keep the earlier key if a typing mistake or a wrong mode hides it, so that running calls go on."""
        name, key = route.api_key_env, earlier.of(route)
        if key and self._file.refusal:
            self._kept[route.id] = key
        elif key and name and name in self._file.broken_names - self._file.values.keys():
            self._kept[route.id] = key
            note = f" (the last good value of {masked(name)} is still sent)"
            self.problem = f"{self.problem}".replace(note, "") + note

    def keep_unless_withdrawn(self, route: Route, earlier: "Keys") -> None:
        """Keep the earlier key of a route whose edit was rejected, since a new key may be for that edit's host."""
        key = earlier.of(route)
        is_present = route.api_key_env in self._file.values or self._value(route.api_key_env) == key
        self._kept.setdefault(route.id, key if is_present else None)

    def source(self, name: str) -> KeySource:
        variable = _from_environment(name)
        shadows = variable is not None and self._file.values.get(name, variable) != variable
        return KeySource(self._file.lines.get(name), variable is not None, shadows)

    def _value(self, name: str | None) -> str | None:
        return name and (self._file.values.get(name) or _from_environment(name))

    def _checked(self, key: str | None) -> str | None:
        if self._file.refusal:
            raise SettingsError(self._file.refusal, fix=self._file.fix)
        if key is None and self._file.line_error:
            raise SettingsError(self._file.line_error)
        return key


def _from_environment(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None

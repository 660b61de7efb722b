"""A change to the config file and keys.env. It is made and checked in memory, and saved whole or not at all."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from provider_bridge import atomic
from provider_bridge.apis.routes import Route
from provider_bridge.errors import BridgeError, SettingsError
from provider_bridge.settings import editing, paths, starters, yaml_file
from provider_bridge.settings.key_file import parse_keys, read_key_file
from provider_bridge.settings.load import config_path, resolve
from provider_bridge.settings.values import Value

_ROUTES = ("model", "providers")


class Draft:
    def __init__(self, config: str | None, socket: str | None) -> None:
        self.config_file, self.keys_file = config_path(config), paths.keys_file()
        found = read_key_file(str(self.keys_file))
        if found.problem:
            raise SettingsError(found.problem, fix=found.fix)
        self.saved_keys = found.values
        self._socket = socket
        self._on_disk = {path: yaml_file.read_if_present(path) for path in (self.keys_file, self.config_file)}
        self._texts: dict[Path, str] = {}  # of the files that change
        self._config_text = self._on_disk[self.config_file] or starters.heading(socket)
        self._root = yaml_file.parse(self._config_text, self.config_file)
        self.settings = resolve(self._root, self.config_file, socket)

    @property
    def declared(self) -> dict[str, Value]:
        """The entries of `model.providers` before the change, served or not."""
        return self._root["model"]["providers"].mapping()

    def users_of(self, key_name: str) -> set[str]:
        """The routes that name this key, or would if they were served."""
        skipped = {name for name, entry in self.declared.items() if entry["apiKeyEnv"].content == key_name}
        return skipped | {route.id for route in self.settings.routes.values() if route.api_key_env == key_name}

    def set_route(self, name: str, entry: dict[str, object]) -> Route:
        """Returns the route as the daemon will read it."""
        text = self._edited(editing.with_value, name, entry)
        settings = resolve(yaml_file.parse(text, self.config_file), self.config_file, self._socket)
        route = settings.routes.get(name)
        if not route:
            raise SettingsError(settings.skipped_routes.get(name, "model.provider is `none`, so no route is served."))
        for key, setting, value in (
            ("baseURL", "baseUrl", route.base_url),
            ("apiKeyEnv", "apiKeyEnv", route.api_key_env),
        ):
            if value != entry.get(key):
                raise SettingsError(f"model.route is {name}, so model.{setting} would apply to it. Remove that first.")
        self._texts[self.config_file] = text
        return route

    def remove_route(self, name: str) -> None:
        self._texts[self.config_file] = self._edited(editing.without, name)

    def add_key(self, key_name: str, key: str, route: str) -> None:
        text = self._on_disk[self.keys_file] or starters.KEYS_HEADING
        newline = "\r\n" if "\r\n" in text else "\n"
        value = key if re.fullmatch(r"[\w.:/+=-]+", key) else "'" + re.sub(r"(['\\])", r"\\\1", key) + "'"
        text += newline * (not text.endswith("\n")) + f"{key_name}={value}{_mark(route)}{newline}"
        if parse_keys(text.removeprefix("\ufeff"), str(self.keys_file)).values != self.saved_keys | {key_name: key}:
            raise BridgeError(f"The key cannot be written to {self.keys_file} so that it reads back the same.")
        self._texts[self.keys_file] = text

    def remove_key(self, key_name: str, route: str) -> bool:
        """Removes the key only if `add_key` saved it, because a key may be hard to get again."""
        line = rf"(?m)^{re.escape(key_name)}=.*{re.escape(_mark(route))}\r?$\n?"
        text, count = re.subn(line, "", self._on_disk[self.keys_file] or "")
        if count:
            self._texts[self.keys_file] = text
        return bool(count)

    def save(self) -> None:
        """The config file goes last: until it is in place, a new key is one that no route names."""
        for path, text in self._on_disk.items():
            if yaml_file.read_if_present(path) != text:
                raise BridgeError(f"{path} was edited in the meantime, so nothing was changed. Try again.")
        written = []
        try:
            for path in filter(self._texts.__contains__, self._on_disk):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                atomic.replace(path, self._texts[path])
                written.append(path)
        except BaseException as error:
            for done in written:
                self._restore(done)
            if isinstance(error, OSError):
                raise BridgeError(f"{path}: cannot be written: {error.strerror}. Nothing was changed.") from None
            raise

    def _restore(self, path: Path) -> None:
        with suppress(OSError):
            if (text := self._on_disk[path]) is None:
                path.unlink()
            else:
                atomic.replace(path, text)

    def _edited(self, edit: Callable[..., str], route: str, *value: object) -> str:
        try:
            return edit(self._config_text, self.config_file, (*_ROUTES, route), *value)
        except editing.UnsafeEdit as cause:
            raise BridgeError(f"{self.config_file} needs editing by hand, because {cause}.") from None


def _mark(route: str) -> str:
    return f"  # provider-bridge add {route}"

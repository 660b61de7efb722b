"""The settings of a running daemon, which follow edits to the config file, keys.env and the switch."""

import math
from collections.abc import Callable

import trio
from msgspec.structs import replace

from provider_bridge.errors import SettingsError
from provider_bridge.protocol.health import Service
from provider_bridge.settings import paths, switch
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.load import config_path, load_settings
from provider_bridge.settings.stamps import age, can_open_files, stamp

POLL_SECONDS = 1.5  # seldom, because it is all that an idle daemon does
QUIET_SECONDS = 1.2  # longer than an editor leaves a file half-written, and short enough to apply within 2 s


class _WatchedFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self.mark_read()

    def mark_read(self) -> None:
        """Call this before reading, so that a write during the read counts as a new edit."""
        self._stamp = stamp(self._path)
        self.due = math.inf

    def has_settled(self, now: float) -> bool:
        """True once for each edit, when the file has been quiet since."""
        latest = stamp(self._path)
        if latest != self._stamp:
            self._stamp, self.due = latest, now + QUIET_SECONDS - age(self._path)
        if now >= self.due and not can_open_files():
            self.due = now + POLL_SECONDS
        if now < self.due:
            return False
        self.due = math.inf
        return True


class LiveSettings:
    def __init__(self, config: str | None, socket: str | None) -> None:
        self._options = (config, socket)
        self._document = _WatchedFile(str(config_path(config)))
        self.current = load_settings(config, socket)
        self._key_file = _WatchedFile(str(paths.keys_file()))
        self.keys = Keys()
        self._broken_edit: str | None = None
        self._needs_restart: str | None = None
        self._on_change: Callable[[], None] = lambda: None

    def health(self) -> Service | None:
        problems = [problem for problem in (self._broken_edit, self._needs_restart, self.keys.problem) if problem]
        return Service(name="settings", state="degraded", detail="; ".join(problems)) if problems else None

    async def watch(
        self, on_change: Callable[[], None], task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        self._on_change = on_change
        task_status.started()
        while True:
            await trio.sleep_until(min(trio.current_time() + POLL_SECONDS, self._document.due, self._key_file.due))
            now = trio.current_time()
            if document_changed := self._document.has_settled(now):
                self._load()
            if keys_changed := self._key_file.has_settled(now):
                self.keys.settle()
            if self._follow_switch() or document_changed or keys_changed:
                on_change()

    def check_switch(self) -> None:
        """Without waiting for the next poll."""
        if self._follow_switch():
            self._on_change()

    def reload(self) -> None:
        """Apply everything as it stands, without waiting for it to settle."""
        if not can_open_files():
            return  # polling will get to it
        self._document.mark_read()
        self._key_file.mark_read()
        self._load()
        self.keys.settle()
        self._follow_switch()
        self._on_change()

    def _load(self) -> None:
        try:
            loaded = load_settings(*self._options)
        except SettingsError as error:
            self._broken_edit = f"{error} (the last good settings stay in force)"
            return
        self._needs_restart = None
        if loaded.socket_path != self.current.socket_path:
            self._needs_restart = f"nativeProvider.socketPath is now {loaded.socket_path}, which needs a restart"
        # A slip inside one route only gets it skipped, but it is a broken edit all the same.
        skipped = dict(loaded.skipped_routes)
        slips = skipped.keys() - loaded.routes_for_dsh
        kept = {name: route for name, route in self.current.routes.items() if name in slips}
        causes = [f"{skipped.pop(name)} (the last good version of that route stays in force)" for name in kept]
        self._broken_edit = "; ".join(causes) or None
        self.current = replace(
            loaded, socket_path=self.current.socket_path, routes=kept | loaded.routes, skipped_routes=skipped
        )

    def _follow_switch(self) -> bool:
        """Apart from `_load`, so that the switch works while the config file is broken or being written."""
        on = switch.is_on()
        if self.current.enabled_pin or on == self.current.enabled:
            return False
        self.current = replace(self.current, enabled=on)
        return True

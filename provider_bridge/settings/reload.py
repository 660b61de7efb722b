"""The settings of a running daemon, which follow edits to the config file, keys.env and the switch.

The two files are always read and applied together. Otherwise, while a route moves to another vendor, one vendor would
be sent the other's key.
"""

from collections.abc import Callable, Collection

import trio
from msgspec.structs import replace

from provider_bridge.errors import SettingsError
from provider_bridge.protocol import health
from provider_bridge.settings import paths, switch
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.load import config_path, load_settings
from provider_bridge.settings.schema import Settings
from provider_bridge.settings.watching import POLL_SECONDS, QUIET_SECONDS, WatchedFiles, can_open_files


class LiveSettings:
    def __init__(self, config: str | None, socket: str | None) -> None:
        self._options = (config, socket)
        self.config_path = config_path(config)
        self._files = WatchedFiles(str(self.config_path), str(paths.keys_file()))
        self.current = load_settings(config, socket)
        self.keys = Keys()
        self._rejected_edit: str | None = None
        self._needs_restart: str | None = None
        self._on_change: Callable[[bool], None] = lambda requested: None
        self._waiting = trio.lowlevel.ParkingLot()

    def health(self) -> health.Service | None:
        causes = {
            health.EDIT_REJECTED: self._rejected_edit,
            health.BAD_KEY_FILE: self.keys.problem,
            health.NEEDS_RESTART: self._needs_restart,
        }
        found = {code: cause for code, cause in causes.items() if cause}
        return health.Service("settings", "degraded", "; ".join(found.values()), next(iter(found))) if found else None

    async def watch(
        self, on_change: Callable[[bool], None], task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """`on_change` is told whether the user asked for the reload."""
        self._on_change = on_change
        task_status.started()
        while True:
            await trio.sleep_until(min(trio.current_time() + POLL_SECONDS, self._files.due))
            if self._files.is_due(trio.current_time()):
                self._read_files(requested=False)
            self.read_switch()

    def reload(self) -> None:
        """Apply the files as they stand, without waiting for them to be quiet."""
        if can_open_files():  # otherwise a later poll reads them
            self._read_files(requested=True)

    def read_switch(self) -> None:
        """The switch is read separately, so that it works while the files are broken or being written."""
        if self._follow_switch():
            self._on_change(False)

    async def wait_for_new_key(self, route_id: str) -> None:
        """Let a key that was just saved take effect, so that the first call after a rotation has it."""
        route = self.current.routes.get(route_id)
        if not route or not self._files.is_edited(self.keys.path) or not can_open_files():
            return
        saved, in_force = Keys().of(route) or "", self.keys.of(route) or ""
        if self.keys.problem or not in_force.startswith(saved):  # a cut-off old key means a save is under way
            await self.wait_for_key_file()

    async def wait_for_key_file(self) -> None:
        """Wait until any edit to keys.env has been applied."""
        if self._files.is_edited(self.keys.path):
            with trio.move_on_after(POLL_SECONDS + QUIET_SECONDS):
                await self._waiting.park()

    def _read_files(self, requested: bool) -> None:
        self._files.mark_read()
        keys = Keys()
        try:
            loaded: Settings | SettingsError = load_settings(*self._options)
        except SettingsError as error:
            loaded = error
        if self._files.is_edited():
            return  # they may not belong together; polling will read them again

        before = self.current.routes
        outdated = self._reject(loaded) if isinstance(loaded, SettingsError) else self._accept(loaded)
        for route in self.current.routes.values():
            earlier = before.get(route.id)
            if earlier and (earlier.base_url, earlier.api_key_env) == (route.base_url, route.api_key_env):
                keys.keep_if_unreadable(route, self.keys)
            if route.id in outdated:
                keys.keep_unless_withdrawn(route, self.keys)
        self.keys = keys
        self._follow_switch()
        self._on_change(requested)
        self._waiting.unpark_all()

    def _reject(self, error: SettingsError) -> Collection[str]:
        self._rejected_edit = f"{error} (the last good settings stay in force, with their keys)"
        return self.current.routes

    def _accept(self, loaded: Settings) -> Collection[str]:
        """Returns the routes that stay at their last good version, because a mistake would get them skipped."""
        self._needs_restart = None
        if loaded.socket_path != self.current.socket_path:
            self._needs_restart = f"nativeProvider.socketPath is now {loaded.socket_path}, which needs a restart"
        skipped = dict(loaded.skipped_routes)
        mistaken = skipped.keys() - loaded.routes_for_dsh
        kept = {name: route for name, route in self.current.routes.items() if name in mistaken}
        causes = [f"{skipped.pop(name)} (the last good version of that route and its key stay)" for name in kept]
        self._rejected_edit = "; ".join(causes) or None
        self.current = replace(
            loaded, socket_path=self.current.socket_path, routes=kept | loaded.routes, skipped_routes=skipped
        )
        return kept

    def _follow_switch(self) -> bool:
        on = switch.is_on()
        if self.current.enabled_pin or on == self.current.enabled:
            return False
        self.current = replace(self.current, enabled=on)
        return True

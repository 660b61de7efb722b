"""The changes that connect a Libre WebUI to the daemon."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from provider_bridge import atomic
from provider_bridge.errors import SettingsError
from provider_bridge.host import composition
from provider_bridge.host.composition import ADAPTER_ID, BRIDGE_ID, HOST_ADAPTER_ID, HOST_ROUTE
from provider_bridge.host.files import HostFiles
from provider_bridge.settings import variables, yaml_file
from provider_bridge.settings.editing import KeyPath, UnsafeEdit, block, with_value
from provider_bridge.settings.masking import masked
from provider_bridge.settings.values import Value


@dataclass
class Edit:
    """The changes to one file. Either all of them are written, or none."""

    path: Path
    by_hand: str  # the lines for the user to add if the edit cannot be made
    text: str = ""
    changes: list[str] = field(default_factory=list)  # not a diff, whose other lines could hold secrets
    problem: str | None = None  # why the file was left alone

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """An error in the block becomes the reason why the file is left alone."""
        try:
            yield
        except (SettingsError, UnsafeEdit) as error:
            self.problem = str(error)

    def set(self, keys: KeyPath, value: object, shown: str, old: Value | None = None) -> None:
        edited = with_value(self.text, self.path, keys, value)
        if edited == self.text:
            return
        self.text = edited
        if old and old.given:
            self.changes.append(f"- {shown}: {masked(str(old.content))}")
        self.changes += [f"+ {line}" for line in (f"{shown}: {value}" if shown else block([value])).splitlines()]

    def write(self) -> None:
        if self.changes and not self.problem:
            try:
                atomic.replace(self.path, self.text)
            except OSError as error:
                self.problem = f"it cannot be written: {error.strerror}"


def socket_edit(path: Path, socket_path: str) -> Edit:
    edit = Edit(path, yaml_file.socket_section(socket_path))
    with edit.preparing():
        edit.text = yaml_file.read_if_present(path) or ""
        old = yaml_file.parse(edit.text, path)["nativeProvider"]["socketPath"]
        edit.set(old.path, socket_path, old.name, old)
    return edit


def route_edit(path: Path, model: str) -> Edit:
    """Make `model` the engine's default on the host's own route, which reaches the daemon by the socket."""
    edit = Edit(path, _bridge_lines({"defaultProvider": HOST_ROUTE, "defaultModel": model}))
    with edit.preparing():
        edit.text, rows = composition.read(path)
        config = _required_row(rows, BRIDGE_ID)["config"]
        _required_row(rows, HOST_ADAPTER_ID)
        if config["defaultProvider"].content == ADAPTER_ID:
            _set_in_row(edit, config["defaultProvider"], BRIDGE_ID, HOST_ROUTE)
        elif config["defaultProvider"].content not in (None, HOST_ROUTE):
            raise UnsafeEdit(f"its {BRIDGE_ID} row has another defaultProvider, which may not serve that model")
        _set_in_row(edit, config["defaultModel"], BRIDGE_ID, model)
    return edit


def adapter_edit(path: Path, model: str, adapter: Path, socket_path: str) -> Edit:
    """Add our adapter's row, and make `model` on its route the engine's default."""
    row = {"id": ADAPTER_ID, "name": adapter.as_uri(), "config": {"socketPath": socket_path}}
    defaults = {"defaultProvider": ADAPTER_ID, "defaultModel": model}
    edit = Edit(path, f"{block([row])}\n{_bridge_lines(defaults)}")
    with edit.preparing():
        edit.text, rows = composition.read(path)
        bridge, ours = _required_row(rows, BRIDGE_ID), _only_row(rows, ADAPTER_ID)
        if ours is None:
            edit.set((len(rows),), row, "")
        elif not (ours["name"].text() or "").endswith(f"/{adapter.name}"):
            raise UnsafeEdit(f"its {ADAPTER_ID} row loads something other than our adapter")
        else:
            _set_in_row(edit, ours["name"], ADAPTER_ID, adapter.as_uri())
            _set_in_row(edit, ours["config"]["socketPath"], ADAPTER_ID, socket_path)
        for key, value in defaults.items():
            _set_in_row(edit, bridge["config"][key], BRIDGE_ID, value)
    return edit


def steps_left(files: HostFiles, routed: bool) -> list[str]:
    steps = [
        f"Restart it, as the same user as the daemon, and with {variables.SOCKET} unset.",
        "As an administrator, turn on the Cordis Engine in Settings, and Agent CLI models too for Chat.",
        "Start an engine session: it uses the new default model."
        if routed
        else "Pick a native model in its model list.",
    ]
    if not files.composition.exists():
        steps.insert(0, f"Copy its cordis.patch.example.yml to {files.composition}: the engine needs that file.")
    return steps


def _bridge_lines(config: dict[str, str]) -> str:
    return f"# in the {BRIDGE_ID} row:\n{textwrap.indent(block({'config': config}), '  ')}"


def _required_row(rows: list[Value], row_id: str) -> Value:
    if row := _only_row(rows, row_id):
        return row
    raise UnsafeEdit(f"it has no row with `id: {row_id}`")


def _only_row(rows: list[Value], row_id: str) -> Value | None:
    found = composition.with_id(rows, row_id)
    if len(found) > 1:
        raise UnsafeEdit(f"it has {len(found)} rows with `id: {row_id}`")
    if found and composition.is_disabled(found[0]):
        raise UnsafeEdit(f"its {row_id} row is disabled; remove `disabled` at {found[0]['disabled'].origin}")
    return found[0] if found else None


def _set_in_row(edit: Edit, old: Value, row_id: str, value: str) -> None:
    edit.set(old.path, value, ".".join([row_id, *map(str, old.path[1:])]), old)

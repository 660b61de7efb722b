"""The rows of a host's `cordis.patch.yml`. Its expressions are kept and never evaluated."""

from pathlib import Path

from provider_bridge.errors import SettingsError
from provider_bridge.settings import yaml_file
from provider_bridge.settings.values import Expression, Value

BRIDGE_ID = "libre-webui-bridge"
ADAPTER_ID = "dsh-native"  # also the name of the route that our adapter serves
HOST_ADAPTER_ID = "libre-webui-llm-adapter"
HOST_ROUTE = "libre-webui"  # which that row serves; it reaches native models too, and Chat works on no other route

KEYS = ("name", "id", "config", "disabled", "inject")


def read(path: Path) -> tuple[str, list[Value]]:
    """The file's text and its rows."""
    if (text := yaml_file.read_if_present(path)) is None:
        raise SettingsError(f"{path}: no such file; copy Libre WebUI's cordis.patch.example.yml to it")
    return text, yaml_file.parse(text, path).array()


def check_row(row: Value) -> None:
    if not row["name"].text():
        raise row.error("needs a name: the package or file that the row loads")
    row["id"].text()
    is_disabled(row)


def with_id(rows: list[Value], row_id: str) -> list[Value]:
    return [row for row in rows if row["id"].content == row_id]


def is_disabled(row: Value) -> bool:
    """Only the host can evaluate an expression, so a row that has one counts as enabled."""
    return not isinstance(row["disabled"].content, Expression) and row["disabled"].boolean(False)


def literal_config(row: Value, key: str) -> str | None:
    """None if the value is absent or is an expression."""
    content = row["config"][key].content if isinstance(row["config"].content, dict) else None
    return content if isinstance(content, str) else None

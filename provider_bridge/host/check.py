"""Whether a Libre WebUI's two documents are valid, and whether they would reach the daemon."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from provider_bridge import private_socket
from provider_bridge.errors import SettingsError
from provider_bridge.host import files as host_files
from provider_bridge.host import rows as host_rows
from provider_bridge.host.files import HostFiles
from provider_bridge.host.rows import ADAPTER_ID, BRIDGE_ID
from provider_bridge.settings import load, variables, yaml_file
from provider_bridge.settings.masking import masked
from provider_bridge.settings.values import Expression, Value

_NEEDED_PACKAGES = {
    "@deepseek-ai/dsh-llm": "the agent loop and every model adapter",
    "@deepseek-ai/dsh-session": f"the agent loop and {BRIDGE_ID}",
    "@deepseek-ai/dsh-session-projection": "the agent loop",
    "@deepseek-ai/dsh-system-prompt": "dsh-tools and the agent loop",
    "@deepseek-ai/dsh-tools": f"the agent loop and {BRIDGE_ID}",
    "@deepseek-ai/dsh-agent": BRIDGE_ID,
    "@deepseek-ai/dsh-agent-loop": "every chat turn",
}
_PERSISTENCE = "@deepseek-ai/dsh-session-persistence-jsonl"
_HOST_ADAPTER_ID = "libre-webui-llm-adapter"
_CONNECT = "run `provider-bridge host connect`"


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except SettingsError as error:
            self.faults.append(str(error))


def check(files: HostFiles, socket_path: str) -> Findings:
    findings = Findings()
    needed = {("name", package): user for package, user in _NEEDED_PACKAGES.items()}
    needed["id", BRIDGE_ID] = "all of Libre WebUI's use of the engine"

    with findings.noting_errors():
        root = yaml_file.parse(host_files.read(files.settings), files.settings)
        if root["features"]["persistence"].boolean(True):
            needed["name", _PERSISTENCE] = "features.persistence, which is on"
        if root["model"]["provider"].text() in (None, "libre-webui"):
            needed["id", _HOST_ADAPTER_ID] = "model.provider, which is libre-webui"
        _check_settings(root, files, socket_path, findings)

    with findings.noting_errors():
        rows = _valid_rows(host_rows.read_rows(files.composition), findings)
        running = [row for row in rows if not host_rows.is_disabled(row)]
        if any(host_rows.literal_config(row, "defaultProvider") == ADAPTER_ID for row in running):
            needed["id", ADAPTER_ID] = f"defaultProvider in the {BRIDGE_ID} row"
        for (key, name), user in needed.items():
            matches = [row for row in rows if row[key].content == name]
            if not matches:
                findings.faults.append(f"{files.composition}: no row has `{key}: '{name}'`, needed by {user}")
            elif not any(row in running for row in matches):
                findings.faults.append(f"{matches[0].origin}: the row {name} is disabled, but is needed by {user}")
        for adapter in host_rows.with_id(running, ADAPTER_ID):
            _check_adapter(adapter, host_rows.with_id(running, BRIDGE_ID), socket_path, findings)
    return findings


def _check_settings(root: Value, files: HostFiles, socket_path: str, findings: Findings) -> None:
    settings = load.resolve(root, files.settings, None)
    findings.warnings += [*settings.warnings, *settings.skipped_routes.values()]
    if not root["features"]["enabled"].boolean(True):
        findings.warnings.append(root["features"]["enabled"].remark("is false, which pins the host's engine off"))
    stated = root["nativeProvider"]["socketPath"]
    if not (path := stated.text()):
        findings.warnings.append(
            f"{files.settings}: nativeProvider.socketPath is not set, so the host shows no native models "
            f"unless it has {variables.SOCKET}; {_CONNECT}"
        )
        return
    try:
        private_socket.check_spelling(path)
    except SettingsError as error:
        raise SettingsError(f"{stated.origin}: {error}") from None
    if path != socket_path:
        findings.warnings.append(stated.remark(f"is not this daemon's socket, {socket_path}; {_CONNECT}"))


def _valid_rows(rows: list[Value], findings: Findings) -> list[Value]:
    valid: list[Value] = []
    for row in rows:
        with findings.noting_errors():
            findings.warnings += row.unknown_keys(host_rows.KEYS)
            host_rows.check_row(row)
            if earlier := host_rows.with_id(valid, row["id"].text() or ""):
                findings.faults.append(row["id"].remark(f"is already the id of the row at {earlier[0].origin}"))
            valid.append(row)
    return valid


def _check_adapter(row: Value, bridges: list[Value], socket_path: str, findings: Findings) -> None:
    fix = f"{_CONNECT} with --route"
    url = row["name"].text() or ""
    if not url.startswith("file:///"):
        findings.faults.append(row["name"].remark(f"must be the adapter's absolute file: URL; {fix}"))
    elif not os.path.isfile(file := unquote(urlsplit(url).path)):
        findings.faults.append(row["name"].remark(f"names {masked(file)}, which does not exist; {fix}"))
    if host_rows.literal_config(row, "socketPath") not in (None, socket_path):
        findings.warnings.append(row["config"]["socketPath"].remark(f"is not this daemon's socket; {fix}"))
    for bridge in bridges:
        config = bridge["config"]
        if isinstance(config.content, Expression) or isinstance(config["defaultProvider"].content, Expression):
            continue
        model = config["defaultModel"]
        if config["defaultProvider"].text() != ADAPTER_ID:
            findings.warnings.append(f"{row.origin}: the engine does not use the {ADAPTER_ID} row by default; {fix}")
        elif not isinstance(model.content, Expression) and not re.fullmatch(r"native:[^:]+:[^:]+", model.text() or ""):
            findings.faults.append(model.remark(f"must be native:<provider>:<model>, each percent-encoded; {fix}"))

"""Whether a Libre WebUI's two config files are valid, and whether they would reach the daemon."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from provider_bridge import private_socket
from provider_bridge.errors import SettingsError
from provider_bridge.findings import Finding, fault, warning
from provider_bridge.host import composition
from provider_bridge.host.composition import ADAPTER_ID, BRIDGE_ID, HOST_ADAPTER_ID, HOST_ROUTE
from provider_bridge.host.files import HostFiles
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
_CONNECT = "run `provider-bridge host connect`"
_NO_CHAT = "so Chat lists no DSH models and its titles fail"

PROVIDER_CHECK = "provider"


@contextmanager
def _reporting_errors(check: str, found: list[Finding]) -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        found.append(fault(check, str(error)))


def check_host(files: HostFiles, socket_path: str) -> list[Finding]:
    found: list[Finding] = []
    other_route = None  # model.route, where it takes the engine off the host's own route
    needed = {("name", package): user for package, user in _NEEDED_PACKAGES.items()}
    needed["id", BRIDGE_ID] = "all of Libre WebUI's use of the engine"

    with _reporting_errors("settings", found):
        root = yaml_file.parse(yaml_file.read_if_present(files.settings) or "", files.settings)
        if root["features"]["persistence"].boolean(True):
            needed["name", _PERSISTENCE] = "features.persistence, which is on"
        provider, route = root["model"]["provider"], root["model"]["route"]
        if provider.text() in ("pi-ai", "deepseek"):
            cause = f"is {provider.text()}, on which Libre WebUI's engine refuses to start; set it to {HOST_ROUTE}"
            if provider.text() == "deepseek":
                cause += ", and keep serving DeepSeek with `provider-bridge add deepseek`"
            found.append(fault(PROVIDER_CHECK, provider.remark(cause)))
        elif provider.text() == "none" and route.content not in (None, HOST_ROUTE):
            other_route = route
        else:
            needed["id", HOST_ADAPTER_ID] = f"the engine's route, which is {HOST_ROUTE}"
        found += _check_settings(root, files, socket_path)

    with _reporting_errors("rows", found):
        rows = _valid_rows(composition.read(files.composition)[1], found)
        running = [row for row in rows if not composition.is_disabled(row)]
        bridges = composition.with_id(running, BRIDGE_ID)
        for route_name, row_id in ((ADAPTER_ID, ADAPTER_ID), (HOST_ROUTE, HOST_ADAPTER_ID)):
            if any(composition.literal_config(row, "defaultProvider") == route_name for row in bridges):
                needed["id", row_id] = f"defaultProvider in the {BRIDGE_ID} row"
        for bridge in bridges:
            found += _check_route(bridge, other_route)
        for (key, name), user in needed.items():
            matches = [row for row in rows if row[key].content == name]
            if not matches:
                found.append(fault("rows", f"{files.composition}: no row has `{key}: '{name}'`, needed by {user}"))
            elif not any(row in running for row in matches):
                found.append(fault("rows", f"{matches[0].origin}: the row {name} is disabled, but is needed by {user}"))
        for adapter in composition.with_id(running, ADAPTER_ID):
            found += _check_adapter(adapter, bridges, socket_path)
    return found


def _check_settings(root: Value, files: HostFiles, socket_path: str) -> Iterator[Finding]:
    settings = load.resolve(root, files.settings, None)
    yield from (warning("settings", message) for message in (*settings.warnings, *settings.skipped_routes.values()))
    if not root["features"]["enabled"].boolean(True):
        yield warning("settings", root["features"]["enabled"].remark("is false, which pins the host's engine off"))
    stated = root["nativeProvider"]["socketPath"]
    if not (path := stated.text()):
        yield warning(
            "settings",
            f"{files.settings}: nativeProvider.socketPath is not set, so the host shows no native models "
            f"unless it has {variables.SOCKET}; {_CONNECT}",
        )
        return
    try:
        private_socket.check_spelling(path)
    except SettingsError as error:
        raise SettingsError(f"{stated.origin}: {error}") from None
    if path != socket_path:
        yield warning("settings", stated.remark(f"is not this daemon's socket, {socket_path}; {_CONNECT}"))


def _valid_rows(rows: list[Value], found: list[Finding]) -> list[Value]:
    valid: list[Value] = []
    for row in rows:
        with _reporting_errors("rows", found):
            found += [warning("rows", message) for message in row.unknown_keys(composition.KEYS)]
            composition.check_row(row)
            if earlier := composition.with_id(valid, row["id"].text() or ""):
                found.append(fault("rows", row["id"].remark(f"is already the id of the row at {earlier[0].origin}")))
            valid.append(row)
    return valid


def _check_route(bridge: Value, other_route: Value | None) -> Iterator[Finding]:
    """Chat compares the row's defaultProvider as it is written, so even an empty one or an expression turns it off."""
    config = bridge["config"].content
    stated = config.get("defaultProvider") if isinstance(config, dict) else None
    if stated and stated.content != HOST_ROUTE:
        fix = f"{_CONNECT} with --route, or remove it" if stated.content == ADAPTER_ID else "remove it"
        yield fault(PROVIDER_CHECK, stated.remark(f"is not {HOST_ROUTE}, {_NO_CHAT}; {fix}"))
    if other_route and (other_route.given or not stated):
        effect = "so the engine starts only if a row serves that route" if stated else _NO_CHAT
        message = other_route.remark(f"is not {HOST_ROUTE}, {effect}; remove it")
        yield (warning if stated else fault)(PROVIDER_CHECK, message)


def _check_adapter(row: Value, bridges: list[Value], socket_path: str) -> Iterator[Finding]:
    fix = f"remove the row, or {_CONNECT} with --route and --adapter"
    url = row["name"].text() or ""
    if not url.startswith("file:///"):
        yield fault("rows", row["name"].remark(f"must be the adapter's absolute file: URL; {fix}"))
    elif not os.path.isfile(file := unquote(urlsplit(url).path)):
        yield fault("rows", row["name"].remark(f"names {masked(file)}, which does not exist; {fix}"))
    if composition.literal_config(row, "socketPath") not in (None, socket_path):
        yield warning("rows", row["config"]["socketPath"].remark(f"is not this daemon's socket; {fix}"))
    for bridge in bridges:
        config = bridge["config"]
        if isinstance(config.content, Expression) or isinstance(config["defaultProvider"].content, Expression):
            continue
        model = config["defaultModel"]
        if config["defaultProvider"].text() != ADAPTER_ID:
            yield warning("rows", f"{row.origin}: the engine does not use the {ADAPTER_ID} row, so it can be removed")
        elif not isinstance(model.content, Expression) and not re.fullmatch(r"native:[^:]+:[^:]+", model.text() or ""):
            yield fault("rows", model.remark(f"must be native:<provider>:<model>, each percent-encoded; {fix}"))

"""`host connect` and `host check`."""

import json
import textwrap

import click

from provider_bridge.cli import notices, options
from provider_bridge.errors import BridgeError

_Route = tuple[str, str]  # a provider and a model


@click.group()
def host() -> None:
    """Set up a Libre WebUI to use the daemon."""


def _provider_and_model(_ctx: click.Context, _param: click.Parameter, route: str | None) -> _Route | None:
    from provider_bridge.settings.masking import is_key

    if route is None:
        return None
    provider, _, model = route.partition("/")
    if not (provider.strip() and model.strip() and route.isprintable()) or is_key(route):
        raise click.BadParameter("write it as provider/model, as `provider-bridge models` lists them")
    return provider, model


@host.command()
@click.argument("directory", metavar="DIR")
@click.option(
    "--route", metavar="PROVIDER/MODEL", callback=_provider_and_model, help="Also make this the engine's default model."
)
@click.option(
    "--adapter", is_flag=True, help="With --route, use the dsh-native adapter. This turns off Chat's DSH models."
)
@click.option("--dry-run", is_flag=True, help="Show the change, and write nothing.")
@options.common
def connect(
    directory: str, route: _Route | None, adapter: bool, dry_run: bool, config: str | None, socket: str | None
) -> None:
    """Point the Libre WebUI in DIR at the daemon's socket."""
    from provider_bridge import private_socket
    from provider_bridge.host.check import PROVIDER_CHECK, check_host
    from provider_bridge.host.connect import adapter_edit, route_edit, socket_edit, steps_left
    from provider_bridge.host.files import find_files
    from provider_bridge.protocol.identities import native_id
    from provider_bridge.service import bundle
    from provider_bridge.settings.load import locate_socket

    if adapter and not route:
        raise click.UsageError("--adapter needs --route, to name the model that the engine calls through it.")
    files, socket_path = find_files(directory), locate_socket(config, socket)
    private_socket.check_path(socket_path)
    if not files.look_like_a_host:
        notices.warn(f"{files.settings.parent} shows no sign of Libre WebUI: it has no backend/ and no cordis.*.yml.")
    route, unserved = _as_served(socket_path, route)
    edits = [socket_edit(files.settings, socket_path)]
    if route and adapter:
        folder = bundle.bundle_folder(socket_path) if dry_run else bundle.ensure_bundle(socket_path)
        edits.append(adapter_edit(files.composition, native_id(*route), folder / "adapter.js", socket_path))
    elif route:
        edits.append(route_edit(files.composition, native_id(*route)))

    for edit in edits:
        would, did = ("Would change", "Changed") if edit.path.exists() else ("Would create", "Created")
        if not dry_run:
            edit.write()
        if edit.problem:
            click.echo(f"{edit.path} was not changed: {edit.problem}\nPut these lines in it yourself:\n")
            click.echo(textwrap.indent(edit.by_hand, "    "))
        elif edit.changes:
            click.echo(f"{would if dry_run else did} {edit.path}:")
            click.echo("".join(f"  {line}\n" for line in edit.changes))
        else:
            click.echo(f"{edit.path} needs no change.\n")

    click.echo("Left to do in Libre WebUI:")
    options.echo_steps(steps_left(files, routed=route is not None))
    for finding in [] if dry_run else check_host(files, socket_path):
        if finding.check == PROVIDER_CHECK:
            notices.warn(finding.message)
    if unserved:
        notices.warn(unserved)
    if any(edit.problem for edit in edits):
        raise SystemExit(1)


def _as_served(socket_path: str, route: _Route | None) -> tuple[_Route | None, str | None]:
    """Returns the route as the catalog splits it (a provider's id may hold a slash), and why a call would fail."""
    from provider_bridge import BlockingClient

    try:
        served = {model.id: (model.provider_id, model.model) for model in BlockingClient(socket_path).catalog().models}
    except BridgeError as error:
        return route, str(error)
    if route is None:
        return None, None
    if (name := "/".join(route)) in served:
        return served[name], None
    return route, f"The daemon does not serve {name} at present. See: provider-bridge models"


@host.command()
@click.argument("directory", metavar="DIR")
@options.as_json
@options.common
def check(directory: str, as_json: bool, config: str | None, socket: str | None) -> None:
    """Check the two config files of the Libre WebUI in DIR."""
    from provider_bridge.host.check import check_host
    from provider_bridge.host.files import find_files
    from provider_bridge.settings.load import locate_socket

    files = find_files(directory)
    findings = check_host(files, locate_socket(config, socket))
    faults, warnings = ([found.message for found in findings if found.status == kind] for kind in ("fault", "warning"))
    if as_json:
        click.echo(json.dumps({"ok": not faults, "faults": faults, "warnings": warnings}, indent=2))
    else:
        for label, messages in (("Fault", faults), ("Warning", warnings)):
            for message in messages:
                click.echo(f"{label}: {message}")
        if not faults:
            click.echo(f"No fault in {files.settings.parent}: the engine has every row that it needs.")
    if faults:
        raise SystemExit(1)

"""`config`, `init`, `enable` and `disable`."""

import json
import shlex
from contextlib import suppress

import click

from provider_bridge.cli import notices, options
from provider_bridge.errors import BridgeError, DaemonUnavailable, SettingsError, UnsafeSocket


@click.command("config")
@options.as_json
@options.common
def show_config(as_json: bool, config: str | None, socket: str | None) -> None:
    """Show the settings in force, and where each came from."""
    from provider_bridge.settings import masking, report
    from provider_bridge.settings.keys import Keys
    from provider_bridge.settings.load import config_path, load_settings

    notices.warn_if_service_reads_another(config)
    settings, keys = load_settings(config, socket), Keys()
    rows, key_rows = report.setting_rows(settings), report.key_rows(settings, keys)
    skipped = {masking.masked(route): cause for route, cause in settings.skipped_routes.items()}
    warnings = [
        *settings.warnings,
        *filter(None, [_socket_problem(settings.socket_path), keys.problem]),
        *keys.warnings,
    ]
    if as_json:
        shown = {
            "document": settings.config_file and str(settings.config_file),
            "settings": [row.as_json() for row in rows],
            "keys": [row.as_json() for row in key_rows],
            "skippedRoutes": skipped,
            "warnings": warnings,
        }
        click.echo(json.dumps(shown, indent=2))
        return
    click.echo(f"Config file: {settings.config_file or f'none at {config_path(config)}'}\n")
    for line in report.table(rows + key_rows, settings.config_file):
        click.echo(line)
    for route, cause in skipped.items():
        click.echo(f"Skipped {route}: {cause}", err=True)
    for warning in warnings:
        notices.warn(warning)


def _socket_problem(path: str | None) -> str | None:
    from provider_bridge import private_socket

    try:
        if path:
            private_socket.check_path(path)
    except UnsafeSocket as error:
        return str(error)
    return None


@click.command()
@click.argument("kind", type=click.Choice(["ollama", "gateway", "deepseek"], case_sensitive=False), default="ollama")
@options.common
def init(kind: str, config: str | None, socket: str | None) -> None:
    """Write a starter config file, by default for Ollama."""
    from provider_bridge.settings import paths, starters
    from provider_bridge.settings.keys import Keys
    from provider_bridge.settings.load import config_path

    notices.warn_if_service_reads_another(config)
    path, starter = config_path(config), starters.STARTERS[kind]
    if not starters.create(path, starters.config_text(kind, socket)):
        raise BridgeError(f"{path} already exists, and was left as it is. Edit it, or name a new file with --config.")
    click.echo(f"Wrote {path}")

    steps = [starter.first_step] if starter.first_step else []
    if starter.key_name:
        if starters.create(paths.keys_file(), f"{starters.KEYS_HEADING}{starter.key_name}=\n"):
            click.echo(f"Wrote {paths.keys_file()}")
        if not Keys().source(starter.key_name).line:
            steps.append(f"Put your key in {paths.keys_file()}, as {starter.key_name}=...")
    option = f" --config {shlex.quote(str(path))}" if config else ""
    steps += [
        f"Start the daemon, unless it runs already: provider-bridge serve{option}",
        f"See its models: provider-bridge models{option}",
    ]
    click.echo("\nNext:")
    options.echo_steps(steps)


@click.command()
@options.common
def enable(config: str | None, socket: str | None) -> None:
    """Serve calls again, now and after a restart."""
    _turn(True, config, socket)


@click.command()
@options.common
def disable(config: str | None, socket: str | None) -> None:
    """End running calls and refuse new ones, until `enable`."""
    _turn(False, config, socket)


def _turn(on: bool, config: str | None, socket: str | None) -> None:
    from provider_bridge import BlockingClient
    from provider_bridge.settings import switch, variables

    socket_path, was_on = _socket_unless_pinned(config, socket), switch.is_on()
    done = "Enabled." if on else "Disabled."
    switch.turn(on)
    try:
        if socket_path and BlockingClient(socket_path).read_switch().enabled != on:
            switch.turn(was_on)
            raise SettingsError(
                f"The daemon on {socket_path} did not follow, so nothing was changed. It is pinned by "
                f"{variables.ENABLED} in its environment or features.enabled in its config file, "
                "or it has another XDG_STATE_HOME."
            )
    except DaemonUnavailable:
        done += " No daemon is running; this holds when one starts."
    click.echo(done)


def _socket_unless_pinned(config: str | None, socket: str | None) -> str | None:
    from provider_bridge.settings import variables
    from provider_bridge.settings.load import load_settings, locate_socket

    try:
        settings = load_settings(config, socket)
    except SettingsError as error:
        # The daemon goes on with its last good settings. If those pin it, it will not follow.
        notices.warn(str(error))
        with suppress(SettingsError):
            return locate_socket(config, socket)
        return None
    if pin := settings.enabled_pin:
        fix = "Unset that variable" if pin == variables.ENABLED else "Remove that line"
        raise SettingsError(
            f"features.enabled is pinned to {str(settings.enabled).lower()} by {pin}, so nothing was changed. "
            f"{fix} to let `enable` and `disable` decide."
        )
    return settings.socket_path

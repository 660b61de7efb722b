"""The unit, and the daemon that answers on the socket."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress

from provider_bridge import __version__
from provider_bridge.doctor import ledger
from provider_bridge.errors import SettingsError
from provider_bridge.findings import Finding, edit, fault, ok, warning
from provider_bridge.protocol.health import BAD_KEY_FILE, NEEDS_RESTART, PROVIDER_PREFIX, Health
from provider_bridge.service import env_file, occupant, systemctl, unit, unit_variables
from provider_bridge.service.target import Target
from provider_bridge.settings import paths


def check_unit(target: Target, installed: unit.Installed, state: systemctl.State | None) -> Iterator[Finding]:
    install, path = target.command("install"), shlex.quote(str(unit.path()))
    if installed.condition == "foreign":
        message = f"{unit.path()} is not a file that provider-bridge wrote, so it is not checked."
        yield warning("unit", message, f"mv -i {path} {path}.old && {install}")
    elif installed.condition == "absent" and state:
        yield warning("unit", "No service is installed, so the daemon does not start by itself.", install)
    elif installed.condition == "absent":
        yield ok("unit", "None, and no systemd user manager answers here.")
    else:
        problems = [*_check_file(target, installed), *_check_state(target, state)]
        yield from problems or [ok("unit", f"{unit.path()} is up to date and enabled.")]


def _check_file(target: Target, installed: unit.Installed) -> Iterator[Finding]:
    install, served = target.command("install"), installed.option("--socket")
    if installed.condition == "edited":
        message = f"{unit.path()} has been edited, so `install` cannot renew it. Move your changes to a drop-in."
        yield warning("unit", message, shlex.join(systemctl.command("edit", unit.NAME)))
    elif not os.access(installed.command[0], os.X_OK):
        yield fault("unit", f"It runs {installed.command[0]}, which is gone.", install)
    elif (config := installed.option("--config")) and not os.path.exists(config):
        yield fault("unit", f"It reads {config}, which is gone, so its next start will fail.", install)
    elif served != target.socket_path():
        yield fault("unit", f"It serves {served}, but the socket in force is {target.socket_path()}.", install)
    elif installed.text != target.unit_text():
        message = "It differs from what this release would write from this shell."
        yield warning("unit", f"{message} `{target.command('install', '--dry-run')}` shows how.", install)
    with suppress(SettingsError):  # a broken service.env has its own finding
        for name, advice in unit_variables.left_behind().items():
            yield warning("unit", advice, unit_variables.saving_command(name, env_file.path()))


def _check_state(target: Target, state: systemctl.State | None) -> Iterator[Finding]:
    install = target.command("install")
    if state is None:
        yield warning("unit", "It is written, but no systemd user manager answers here.", "loginctl enable-linger")
        return
    if state.has_failed:
        yield fault("unit", f"The service has failed. `{systemctl.SHOW_LOG}` says why.", install)
    if not state.is_enabled:
        yield warning("unit", "It is not enabled, so it does not start at login.", install)
    if state.needs_reload:
        yield warning("unit", "It has changed since systemd read it.", install)


def check_daemon(target: Target, health: Health | None, is_managed: bool) -> Iterator[Finding]:
    path = target.socket_path()
    start = target.command("install" if is_managed else "serve")
    if not health:
        if occupant.is_listening(path):
            foreign = occupant.foreign_listener(path)
            yield fault("daemon", str(foreign), foreign.fix)
        elif stale := occupant.stale_socket(path):
            yield fault("daemon", f"It is not running. {stale}", f"{stale.fix} && {start}")
        else:
            yield fault("daemon", f"It is not running: nothing listens on {path}.", start)
        return

    if health.version == __version__:
        yield ok("daemon", f"Version {health.version} answers.")
    else:
        yield fault("daemon", f"It runs version {health.version}, but {__version__} is installed. Restart it.", start)


def check_parts(target: Target, health: Health, earlier: list[Finding]) -> Iterator[Finding]:
    """The problems that the daemon reports with its settings and its ledger."""
    for part in health.services:
        if part.state not in ("degraded", "failed"):
            continue
        message = f"Its {part.name}: {part.detail}"
        if part.name == "ledger":
            yield fault("daemon", message, ledger.fix(target))
        elif part.code == NEEDS_RESTART:
            yield fault("daemon", message, target.command("install"))
        elif part.name == "settings":
            yield _check_live_settings(target, part.code, message, earlier)


def _check_live_settings(target: Target, code: str | None, message: str, earlier: list[Finding]) -> Finding:
    checks = ("keys",) if code == BAD_KEY_FILE else ("settings", PROVIDER_PREFIX)
    if cause := next((found for found in earlier if found.status == "fault" and found.check.startswith(checks)), None):
        return warning("daemon", message, cause.fix)  # counted already; this adds what stays in force meanwhile
    return fault("daemon", message, edit(paths.keys_file() if code == BAD_KEY_FILE else target.config_path))


def not_ready(target: Target, health: Health) -> Finding:
    adding_route = edit(target.config_path) if target.config_path.exists() else target.command("add")
    return fault("daemon", health.error or "", adding_route if health.enabled else target.command("enable"))

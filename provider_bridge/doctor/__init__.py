"""`doctor`: checks each link from the settings to the providers. It changes nothing."""

from contextlib import suppress

import trio

from provider_bridge.doctor import calls, default_model, dsh, local, providers, service, spending
from provider_bridge.errors import BridgeError, SettingsError
from provider_bridge.findings import Finding, has_fault
from provider_bridge.service import occupant, systemctl, unit, unit_variables
from provider_bridge.service.target import Target


def examine(asked: Target, with_calls: bool) -> list[Finding]:
    """A fault hides only the checks that depend on it."""
    target = asked.or_as_installed()
    installed, state = unit.installed(), systemctl.state()
    settings = health = None
    made: dict[str, calls.Call] = {}
    try:
        variables = target.service_variables()
    except SettingsError:
        variables = None  # service.env is broken, so it is unknown which host each key belongs to
    try:
        with unit_variables.applied(variables or {}):
            settings = target.settings()
        found = list(local.check_settings(target, settings))
    except SettingsError as error:
        found = [local.unreadable_settings(target, error)]
    found += local.check_private_files()

    about_socket = list(local.check_socket(target, asked))
    causes = {finding.message for finding in found}  # a broken config file may be why there is no socket
    found += [finding for finding in about_socket if finding.message not in causes]
    if not has_fault(about_socket):
        if with_calls and settings and variables is not None:
            with suppress(BridgeError):  # a daemon that gives no catalog has its own finding
                made = trio.run(calls.call_all, target.socket_path(), settings)
        health = occupant.health(target.socket_path())
        found += service.check_unit(target, installed, state)
        found += service.check_daemon(target, health, is_managed=installed.is_ours and state is not None)
        found += list(service.check_parts(target, health, found)) if health else []
        found += dsh.check(target, health)
    if settings and variables is not None:
        with unit_variables.applied(variables):
            found += providers.check(target, settings, health, made, has_unit=installed.is_ours)
    if settings:
        found += spending.check(target, settings, health)
    if settings and health and not has_fault(found):  # otherwise these only repeat the cause
        found += default_model.check(target, settings) if health.ready else [service.not_ready(target, health)]
    return found

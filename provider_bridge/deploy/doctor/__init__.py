"""`doctor`: walks from the settings to each endpoint. It changes nothing, and calls no model."""

from provider_bridge.deploy import occupant, systemctl, unit
from provider_bridge.deploy.doctor import dsh, local, providers, service
from provider_bridge.deploy.doctor.findings import Finding, has_fault
from provider_bridge.deploy.target import Target
from provider_bridge.errors import SettingsError


def examine(asked: Target) -> list[Finding]:
    """A fault hides only the checks that depend on it."""
    target = asked.or_as_installed()
    installed, state = unit.installed(), systemctl.state()
    settings = health = None
    try:
        settings = target.settings()
        found = list(local.check_settings(target, settings))
    except SettingsError as error:
        found = [local.unreadable_settings(target, error)]
    found += local.check_private_files()

    about_socket = list(local.check_socket(target, asked))
    found += about_socket
    if not has_fault(about_socket):
        health = occupant.health(target.socket_path())
        found += service.check_unit(target, installed, state)
        found += service.check_daemon(target, health, is_managed=installed.is_ours and state is not None)
        found += dsh.check(target, health)
    if settings:
        found += providers.check(target, settings, health, has_unit=installed.is_ours)
    if health and not health.ready and not has_fault(found):  # otherwise it only repeats the cause
        found.append(service.not_ready(target, health))
    return found

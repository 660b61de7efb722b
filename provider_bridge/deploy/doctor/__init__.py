"""`doctor`: walks from the settings to each endpoint. It changes nothing, and calls no model."""

from collections.abc import Iterator

from provider_bridge.deploy import occupant, systemctl, unit
from provider_bridge.deploy.doctor import dsh, local, providers, service
from provider_bridge.deploy.doctor.findings import Finding
from provider_bridge.deploy.target import Target
from provider_bridge.errors import SettingsError


def examine(asked: Target) -> Iterator[Finding]:
    """A fault hides only the checks that depend on it."""
    target = asked.or_as_installed()
    installed, state = unit.installed(), systemctl.state()
    settings = health = None
    try:
        settings = target.settings()
    except SettingsError as error:
        yield local.unreadable_settings(target, error)
    else:
        yield from local.check_settings(target, settings)
    yield from local.check_private_files()

    socket_path = yield from local.check_socket(target, asked)
    if socket_path:
        health = occupant.health(socket_path)
        yield from service.check_unit(target, installed, state)
        yield from service.check_daemon(target, health, is_managed=installed.is_ours and state is not None)
        yield from dsh.check(target, health)
    if settings:
        yield from providers.check(target, settings, health, has_unit=installed.is_ours)

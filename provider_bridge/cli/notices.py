"""What a command says on standard error, beside its result."""

import shlex
from contextlib import suppress

import click

from provider_bridge.errors import BridgeError


def warn(message: str) -> None:
    click.echo(f"Warning: {message}", err=True)


def warn_if_service_reads_another(config: str | None) -> None:
    """Only the commands about the service follow its --config, so the others may be looking at the wrong file."""
    from provider_bridge.service import unit
    from provider_bridge.settings.load import config_path

    with suppress(BridgeError):
        served, ours = unit.installed().option("--config"), str(config_path(config))
        if served and not config and served != ours:
            warn(f"The service reads {served}, not {ours}. For its settings, pass --config {shlex.quote(served)}")

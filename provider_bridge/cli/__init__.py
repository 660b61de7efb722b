"""The command line.

`--help` loads every module here, so each imports its heavy dependencies inside the command that needs them.
"""

import io
import sys

import click

from provider_bridge import __version__
from provider_bridge.cli import calls, host, options, providers, service, serving, settings, usage

COMMANDS = [
    *(serving.serve, serving.demo),
    *(providers.add, providers.remove),
    *(calls.ask, calls.run, calls.models, calls.health),
    *(service.install, service.uninstall, service.unit, service.bundle, service.doctor),
    *(settings.show_config, settings.init, settings.enable, settings.disable),
    usage.usage,
    host.host,
]


@click.group(cls=options.Group, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="provider-bridge")
def main() -> None:
    """Set a model provider up once, and use it from any local tool without giving it the key."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # its encoding may lack our bars, or a model's name

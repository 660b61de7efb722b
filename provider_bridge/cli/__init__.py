"""The command line.

`--help` loads every module here, so each imports its heavy dependencies inside the command that needs them.
"""

import io
import sys

import click

from provider_bridge import __version__
from provider_bridge.cli import bundle, calls, host, options, providers, running, service, serving, settings, usage

_GROUPS = (serving, providers, calls, running, service, usage, settings, host, bundle)
COMMANDS = [command for group in _GROUPS for command in group.COMMANDS]


@click.group(cls=options.Group, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="provider-bridge")
def main() -> None:
    """Use the models of DeepSeek Harness and OpenAI-compatible endpoints through a private Unix socket."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # its encoding may lack our bars, or a model's name

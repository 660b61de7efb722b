"""The command that writes the DSH bundle."""

import shlex

import click

from provider_bridge.cli import options


@click.command()
@click.argument("out_dir")
@click.argument("socket_path", required=False)
@options.common
def bundle(config: str | None, socket: str | None, out_dir: str, socket_path: str | None) -> None:
    """Write the DSH plugin bundle to a new directory.

    SOCKET_PATH is the daemon's socket, by default the one in force.
    """
    from pathlib import Path

    from provider_bridge.service.bundle import write_bundle
    from provider_bridge.settings.load import locate_socket

    folder = Path(out_dir).absolute()
    write_bundle(folder, locate_socket(config, socket) if socket_path is None else socket_path)
    click.echo(f"Wrote {folder}. DSH links to it, so keep it there. Add it to a profile:")
    click.echo(f"  dsh plugin --profile web add {shlex.quote(str(folder))}")


COMMANDS: list[click.Command] = [bundle]

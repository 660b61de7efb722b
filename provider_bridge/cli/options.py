"""What every command shares: its two options, and how it lists steps and reports an error."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from provider_bridge.errors import BridgeError

Command = TypeVar("Command", bound=Callable[..., Any])


def common(command: Command) -> Command:
    """Pass `config` and `socket`, each a string or None."""
    command = click.option("--socket", metavar="PATH", help="The daemon's socket.")(command)
    return click.option("--config", metavar="FILE", help="The config file.")(command)


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def echo_steps(steps: list[str]) -> None:
    for number, step in enumerate(steps, 1):
        click.echo(f"  {number}. {step}".replace("\n", "\n     "))


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BridgeError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_status)

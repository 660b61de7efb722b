"""The command that gives another program a URL for the daemon."""

import click

from provider_bridge.cli import options


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("-m", "--model", metavar="PROVIDER/MODEL", help="Default: the one in the settings, or the only one.")
@click.option("--app", metavar="NAME", help="The name that usage is recorded under. Default: the command's.")
@options.common
def run(config: str | None, socket: str | None, command: tuple[str, ...], model: str | None, app: str | None) -> None:
    """Run a program on the daemon's models.

    COMMAND gets a loopback URL and a token of its own, in place of any OpenAI or Anthropic key.

    \b
      provider-bridge run -m PROVIDER/MODEL -- claude
      provider-bridge run -m PROVIDER/MODEL -- codex
      provider-bridge run -- python script.py
    """
    from provider_bridge.cli.choosing import choose_model
    from provider_bridge.client.blocking import BlockingClient
    from provider_bridge.errors import BridgeError, DaemonUnavailable, UnsafeSocket
    from provider_bridge.run.launch import launch
    from provider_bridge.run.programs import needs_model
    from provider_bridge.settings.load import locate_socket
    from provider_bridge.usage import apps

    client = BlockingClient(locate_socket(config, socket))
    try:
        chosen = choose_model(client, model, config, socket)
    except BridgeError as error:
        if model or needs_model(command) or isinstance(error, DaemonUnavailable | UnsafeSocket):
            raise
        chosen = None  # the program names its own
    launch(command, client.socket_path, chosen, apps.clean(app or "") or apps.short_name(command))


COMMANDS: list[click.Command] = [run]

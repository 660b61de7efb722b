"""Commands that run the daemon."""

import gc
import os

import click

from provider_bridge.cli import options

_DEMO_PROMPT = "Hello through a private Unix socket, with no port opened and no key copied."
_NEXT_STEPS = """
To connect a real model:
  provider-bridge install        serve the models of your DSH, and start the service
  provider-bridge add NAME       or set up a provider, such as openai, anthropic or ollama
  provider-bridge serve --demo   or keep this echo model up, to try a program against it"""


@click.command()
@click.option("--demo", is_flag=True, help="Also serve demo/echo, which repeats the prompt.")
@options.common
def serve(config: str | None, socket: str | None, demo: bool) -> None:
    """Run the daemon in the foreground."""
    gc.enable()  # the entry point turned it off
    from provider_bridge import daemon

    if "NOTIFY_SOCKET" in os.environ:  # systemd started us, and does so even if it dropped a line of service.env
        from provider_bridge.service import env_file

        env_file.read()
    daemon.serve(config, socket, demo)


@click.command()
@click.argument("prompt", default=_DEMO_PROMPT)
@options.common
def demo(config: str | None, socket: str | None, prompt: str) -> None:
    """Try it with no settings, key or network."""
    from provider_bridge.client.blocking import BlockingClient
    from provider_bridge.demo import scratch_daemon

    with scratch_daemon(config, socket) as path:
        click.echo(f"Started the daemon on {path}")
        click.echo("Its model demo/echo only repeats the prompt; it is not a language model.\n")
        click.echo(f"> {prompt}")
        with BlockingClient(path).stream(prompt, model="demo/echo") as stream:
            for text in stream.text():
                click.echo(text, nl=False)
        click.echo()
    click.echo(_NEXT_STEPS)

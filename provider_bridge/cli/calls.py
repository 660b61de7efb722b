"""Commands that talk to a running daemon."""

import sys
from typing import TYPE_CHECKING

import click

from provider_bridge.cli import notices, options
from provider_bridge.errors import BridgeError, DaemonUnavailable, UnsafeSocket

if TYPE_CHECKING:
    from provider_bridge.client.blocking import BlockingClient
    from provider_bridge.protocol.catalog import Model

_INTERRUPTED = 130


@click.command()
@click.argument("words", nargs=-1)
@click.option("--refresh", is_flag=True, help="First apply any edits, and ask the providers for their models again.")
@options.as_json
@options.common
def models(config: str | None, socket: str | None, words: tuple[str, ...], refresh: bool, as_json: bool) -> None:
    """List the models, with their prices. Given WORDS, list those whose id or name has them all."""
    from provider_bridge.cli.choosing import health_once_listed, problems
    from provider_bridge.usage import quotes

    client = _client(config, socket)
    if refresh:
        client.reload()
    report = health_once_listed(client) if refresh else client.health()
    catalog = client.catalog()
    catalog.models = [m for m in catalog.models if all(w.casefold() in f"{m.id} {m.name}".casefold() for w in words)]
    warnings = problems(report)
    prices = quotes.quote_all(config, socket, catalog.models, report)
    if as_json:
        _echo_json(quotes.with_prices(catalog, prices))
    elif catalog.models:
        rows = map(_model_row, catalog.models, (price.as_text() if price else "-" for price in prices))
        _echo_columns([("MODEL", "CONTEXT", "EFFORTS", "PRICE", "NAME"), *rows])
        if any(prices):
            click.echo(quotes.LEGEND, err=True)
    elif words:
        click.echo(f"No model matches {' '.join(words)}.", err=True)
    else:
        click.echo("No model is available." if warnings else report.error, err=True)
    for warning in warnings:
        notices.warn(warning)


@click.command()
@options.as_json
@options.common
def health(config: str | None, socket: str | None, as_json: bool) -> None:
    """Show the state of each part of the daemon.

    Exits 1 when no call can be served.
    """
    report = _client(config, socket).health()
    if as_json:
        _echo_json(report)
    else:
        click.echo("Ready." if report.ready else f"Not ready. {report.error}")
        _echo_columns([(service.name, service.state, service.detail or "") for service in report.services])
    sys.exit(0 if report.ready else 1)


@click.command()
@click.argument("prompt", nargs=-1)
@click.option("-m", "--model", metavar="PROVIDER/MODEL", help="Default: the one in the settings, or the only one.")
@click.option("-s", "--system", help="A system prompt.")
@click.option("--image", "images", metavar="FILE", multiple=True, help="Attach a PNG, JPEG, GIF or WebP. Repeatable.")
@click.option("--schema", metavar="FILE", help="Make the answer JSON that fits this JSON Schema.")
@click.option("--effort", help="A reasoning effort that the model lists.")
@click.option("--max-tokens", type=click.IntRange(min=1), help="Cap the length of the reply.")
@click.option("--reasoning", is_flag=True, help="Show the model's reasoning on standard error.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole reply as JSON, with its finish and usage.")
@options.common
def ask(
    config: str | None,
    socket: str | None,
    prompt: tuple[str, ...],
    model: str | None,
    system: str | None,
    images: tuple[str, ...],
    schema: str | None,
    effort: str | None,
    max_tokens: int | None,
    reasoning: bool,
    as_json: bool,
) -> None:
    """Stream a model's answer to PROMPT.

    Text piped to standard input goes before PROMPT.
    """
    from provider_bridge.cli.asking import print_reply, read_message, read_schema, whole_reply
    from provider_bridge.cli.choosing import choose_model

    try:
        client = _client(config, socket)
        chosen = choose_model(client, model, config, socket)
        message, shape = read_message(" ".join(prompt), images), None if schema is None else read_schema(schema)
        with client.stream(
            message, model=chosen, system=system, schema=shape, reasoning_effort=effort, max_tokens=max_tokens
        ) as stream:
            if as_json:
                _echo_json(whole_reply(chosen, stream.reply()))
            else:
                print_reply(stream, reasoning)
            if schema and stream.reply().finish == "max-tokens":
                sys.exit(1)  # JSON that was cut off is of no use to the next program
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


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
    from provider_bridge.protocol.identities import app_name
    from provider_bridge.run.launch import launch
    from provider_bridge.run.programs import needs_model
    from provider_bridge.usage import apps

    client = _client(config, socket)
    try:
        chosen = choose_model(client, model, config, socket)
    except BridgeError as error:
        if model or needs_model(command) or isinstance(error, DaemonUnavailable | UnsafeSocket):
            raise
        chosen = None  # the program names its own
    launch(command, client.socket_path, chosen, app_name(app or "") or apps.short_name(command))


def _client(config: str | None, socket: str | None) -> "BlockingClient":
    from provider_bridge.client.blocking import BlockingClient
    from provider_bridge.settings.load import locate_socket

    return BlockingClient(locate_socket(config, socket))


def _model_row(model: "Model", price: str) -> tuple[str, ...]:
    efforts = ",".join(effort.id for effort in model.reasoning.efforts) if model.reasoning else "-"
    return model.id, f"{model.context_window:,}" if model.context_window else "-", efforts, price, model.name


def _echo_json(record: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(record)))


def _echo_columns(rows: list[tuple[str, ...]]) -> None:
    from provider_bridge.columns import aligned
    from provider_bridge.protocol.records import printable

    click.echo("\n".join(aligned([[printable(cell) for cell in row] for row in rows])))

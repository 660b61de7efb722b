"""The steps of `ask`: which model, what prompt, and how the reply is shown."""

import re
import sys

import click

from provider_bridge.cli import notices
from provider_bridge.client.blocking import BlockingClient, BlockingStream
from provider_bridge.errors import BridgeError, SettingsError
from provider_bridge.protocol import limits
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import ReasoningDelta, TextDelta
from provider_bridge.protocol.failures import too_large
from provider_bridge.protocol.health import PROVIDER_PREFIX, Health
from provider_bridge.protocol.records import printable
from provider_bridge.settings.default_model import DefaultModel
from provider_bridge.settings.load import load_settings, salvage_default_model

_CHOICES_SHOWN = 30
_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def choose_model(client: BlockingClient, named: str | None, config: str | None, socket: str | None) -> Model:
    models = client.catalog().models
    if named:
        wanted, problem = named, f"No model is called {named}."
        matches = [model for model in models if model.id == named] or [m for m in models if m.model == named]
    else:
        default = _default_model(config, socket)
        wanted, problem = default.name, f"The default in the settings, {default.name}, is not being served."
        matches = default.among(models)
        if len(matches) != 1 or len(models) > 1:  # with one model to take, no config file would choose another
            notices.warn_if_service_reads_another(config)
    if len(matches) == 1:
        return matches[0]
    if not matches:
        health = client.health()
        if cause := _provider_problem(health, wanted):
            raise BridgeError(printable(f"{wanted} is not being served. {cause}"))
        if not models:
            raise BridgeError(health.error or problem)
    choices = [f"  {printable(model.id)}" for model in matches or models]
    if len(choices) > _CHOICES_SHOWN:
        choices[_CHOICES_SHOWN:] = [f"  and {len(choices) - _CHOICES_SHOWN:,} more: provider-bridge models"]
    raise BridgeError("\n".join([f"{'There are several models.' if matches else problem} Pick one with -m:", *choices]))


def _default_model(config: str | None, socket: str | None) -> DefaultModel:
    try:
        settings = load_settings(config, socket)
    except SettingsError as error:  # the daemon goes on with its last good settings
        notices.warn(str(error))
        return salvage_default_model(config)
    return DefaultModel(settings.default_route, settings.default_model)


def _provider_problem(health: Health, model: str) -> str | None:
    parts = (part for part in health.services if f"{PROVIDER_PREFIX}{model}/".startswith(f"{part.name}/"))
    return next((part.detail for part in parts if part.state != "ready"), None)


def read_prompt(argument: str) -> str:
    piped = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read(limits.REQUEST_BYTES + 1)
    if len(piped) > limits.REQUEST_BYTES:
        raise too_large("Standard input", limits.REQUEST_BYTES)
    try:
        parts = [piped.decode("utf-8-sig"), "" if argument == "-" else argument]
    except UnicodeDecodeError as error:
        raise BridgeError(f"Standard input is not UTF-8 text (at byte {error.start}).") from None
    if prompt := "\n\n".join(part for part in parts if part.strip()):
        return prompt
    raise click.UsageError("Give a PROMPT, or pipe one to standard input.")


def print_reply(stream: BlockingStream, show_reasoning: bool) -> None:
    # What a model writes must not be able to drive the terminal. A pipe gets it as it is.
    to_terminal = sys.stdout.isatty()
    last, in_reasoning = "\n", False
    try:
        for chunk in stream:
            if isinstance(chunk, ReasoningDelta) and show_reasoning:
                click.secho(_TERMINAL_CONTROLS.sub("", chunk.text), nl=False, err=True, dim=True)
                in_reasoning = True
            elif isinstance(chunk, TextDelta):
                if in_reasoning:
                    click.echo("\n", err=True)
                last, in_reasoning = chunk.text, False
                click.echo((_TERMINAL_CONTROLS.sub("", last) if to_terminal else last).encode(), nl=False)
    finally:
        if not last.endswith("\n"):
            click.echo()
    if stream.reply().finish == "max-tokens":
        click.echo("The reply was cut off at the output limit.", err=True)

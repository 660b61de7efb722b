"""The steps of `ask`: reading the prompt, and showing the reply."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from provider_bridge.client.blocking import BlockingStream
from provider_bridge.client.conversation import Message, Reply, image, user
from provider_bridge.errors import BridgeError, os_error_as
from provider_bridge.protocol import limits
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import ReasoningDelta, TextDelta
from provider_bridge.protocol.failures import too_large

_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def read_message(argument: str, images: Sequence[str]) -> Message:
    try:
        attached = [image(path) for path in images]
    except OSError as error:
        raise BridgeError(f"Cannot read the image {error.filename}: {error.strerror}.") from None
    return user(_read_prompt(argument), *attached)


def read_schema(path: str) -> dict[str, Any]:
    try:
        with os_error_as(f"Cannot read the schema {path}"):
            schema = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise BridgeError(f"The schema {path} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise BridgeError(f'The schema {path} must be a JSON object, such as {{"type": "object"}}.')
    return schema


def _read_prompt(argument: str) -> str:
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


def whole_reply(model: Model, reply: Reply) -> dict[str, object]:
    return {"model": model.id, **{name: getattr(reply, name) for name in ("text", "reasoning", "finish", "usage")}}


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

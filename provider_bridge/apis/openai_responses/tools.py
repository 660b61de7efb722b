"""Responses' tools as plain functions, which is all that other APIs have, and the way back.

A namespace becomes a prefix. A custom tool, which takes free text, becomes a function with one string argument.
"""

import hashlib
import re
from typing import Literal, NamedTuple

import msgspec
from msgspec import Raw

from provider_bridge.apis.conversation import function_tool
from provider_bridge.apis.incoming import NULL, IncomingRequest, cannot_honour
from provider_bridge.protocol import limits
from provider_bridge.protocol.arguments import value_of
from provider_bridge.protocol.parsing import invalid_at
from provider_bridge.protocol.records import Name, encode, whole_characters
from provider_bridge.protocol.requests import NamedTool, Tool

Mode = Literal["auto", "none", "required"]

_ACCEPTED_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # by every provider
_DEFAULT_NAMESPACE = "functions"
_FREE_TEXT = Raw(
    b'{"type":"object","properties":{"input":{"type":"string","description":"The whole input, as plain text."}},'
    b'"required":["input"],"additionalProperties":false}'
)


class _Grammar(msgspec.Struct, gc=False):
    syntax: str | None = None
    definition: str | None = None


class Declared(msgspec.Struct, gc=False):
    """A tool or a tool choice, as the caller wrote it."""

    type: str
    name: Name | None = None
    namespace: str | None = None
    description: str | None = None
    parameters: Raw = NULL
    strict: bool | None = None
    format: _Grammar | None = None
    tools: "list[Declared] | None" = None
    mode: Mode = "auto"


class Origin(NamedTuple):
    """A function, as the caller knows it."""

    name: str
    namespace: str | None = None
    is_custom: bool = False


class Toolbox:
    def __init__(self, incoming: IncomingRequest) -> None:
        self._incoming = incoming
        self._tools: dict[str, Tool] = {}
        self._by_own_name: dict[str, str] = {}  # a tool choice need not name the namespace
        self._total = 0
        self.origins: dict[str, Origin] = {}  # by the function's name

    def add(self, tools: list[Declared], where: str, group: Declared | None = None) -> list[dict[str, object]]:
        """Returns those that the model gets, as a response lists them. A tool that is declared again is replaced."""
        self._count(tools, where)
        kept = []
        for number, tool in enumerate(tools):
            if tool.type not in ("function", "custom", "namespace") or (group and tool.type == "namespace"):
                self._incoming.drop(f"tools.{tool.type}")
                continue
            if not tool.name:
                raise invalid_at(f"{where}[{number}]", "Object missing required field `name`")
            listed: dict[str, object] = {"type": tool.type, "name": tool.name, "description": tool.description or ""}
            if tool.type == "namespace":
                listed["tools"] = self.add(tool.tools or [], f"{where}[{number}].tools", tool)
            else:
                self._add_function(Origin(tool.name, group.name if group else None, tool.type == "custom"), tool, group)
                if tool.type == "function":
                    listed |= {"parameters": tool.parameters, "strict": bool(tool.strict)}
            kept.append(listed)
        return kept

    def function_name(self, name: str, namespace: str | None) -> str:
        """The same in every request, so that the provider's prompt cache still hits."""
        joined = f"{namespace}__{name}" if namespace and namespace != _DEFAULT_NAMESPACE else name
        holder = self.origins.get(joined)
        if _ACCEPTED_NAME.fullmatch(joined) and (not holder or holder.name == name):
            return joined
        digest = hashlib.sha256(encode([namespace, name])).hexdigest()[:8]
        return f"_{re.sub(r'[^A-Za-z0-9_-]', '_', joined[-54:])}_{digest}"

    def choose(self, choice: Mode | Declared | None) -> tuple[list[Tool] | None, Mode | NamedTool | None]:
        tools = list(self._tools.values())
        if not isinstance(choice, Declared):
            return tools or None, choice
        if choice.type != "allowed_tools":
            return tools or None, NamedTool(self._chosen(choice))
        self._count(choice.tools or [], "$.tool_choice.tools")
        allowed = {self._chosen(tool) for tool in choice.tools or () if tool.name}
        return [tool for tool in tools if tool.name in allowed] or None, choice.mode

    def _count(self, tools: list[Declared], where: str) -> None:
        self._total += len(tools)
        if self._total > limits.TOOLS:
            raise invalid_at(where, f"Expected at most {limits.TOOLS:,} tools in the request")

    def _chosen(self, choice: Declared) -> str:
        if choice.type not in ("function", "custom") or not choice.name:
            raise cannot_honour("tool_choice", "the model's route has no built-in tools", "Name a function.")
        name = self.function_name(choice.name, choice.namespace)
        return name if name in self.origins or choice.namespace else self._by_own_name.get(choice.name, name)

    def _add_function(self, origin: Origin, tool: Declared, group: Declared | None) -> None:
        name = self.function_name(origin.name, origin.namespace)
        paragraphs = [group.description if group else None, tool.description]
        if tool.format and tool.format.definition:
            paragraphs.append(f"`input` must match this {tool.format.syntax} grammar:\n{tool.format.definition}")
            self._incoming.drop("tools.format")  # the model is told, but not held to it
        parameters = _FREE_TEXT if origin.is_custom else tool.parameters
        self._tools[name] = function_tool(name, "\n\n".join(filter(None, paragraphs)), parameters, tool.strict)
        self.origins[name] = origin
        self._by_own_name.setdefault(origin.name, name)


def custom_arguments(text: Raw) -> Raw:
    """A custom tool's input as its function's arguments. Both are JSON strings."""
    return Raw(encode(encode({"input": text}).decode()))


def custom_input(arguments: str) -> str:
    """The way back. A model may give the one argument another name, or write the text with no JSON around it."""
    value = value_of(arguments)
    if isinstance(value, dict):
        value = next(iter(value.values())) if len(value) == 1 else value.get("input")
    return whole_characters(value) if isinstance(value, str) else arguments

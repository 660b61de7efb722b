"""Sorting streamed fragments into tool calls. Providers omit, repeat and reuse both `index` and `id`."""

import json
from dataclasses import dataclass
from typing import Any

from provider_bridge.protocol.reply_writer import OpenBlock, ReplyWriter
from provider_bridge.sources.direct.events import CallFragment, Function

_NOTHING = Function()


@dataclass(slots=True)
class _Call:
    block: OpenBlock
    given_id: str
    has_arguments: bool = False
    said_no_arguments: bool = False


class ToolCalls:
    def __init__(self, reply: ReplyWriter) -> None:
        self.extra_content: dict[str, Any] = {}  # by call id; Gemini wants it back with the call
        self._reply = reply
        self._latest: _Call | None = None
        self._by_index: dict[int | str | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def add(self, fragment: CallFragment) -> None:
        function = fragment.function or _NOTHING
        given_id = "" if fragment.id is None else str(fragment.id).strip()
        name = (function.name or "").strip()
        arguments = function.arguments
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        if not (given_id or name or arguments or fragment.extra_content):
            return

        call = self._continued(fragment.index, given_id, name, arguments) or self._begin(given_id)
        self._latest = self._by_index[fragment.index] = call
        if given_id and not call.given_id:
            call.given_id = given_id
            self._by_id[given_id] = call
        if name:
            self._name(call, name)
        if fragment.extra_content:
            self.extra_content[call.block.call_id] = fragment.extra_content

        if arguments == "{}" and not call.has_arguments:
            call.said_no_arguments = True  # perhaps only a placeholder; an empty call ends as {} anyway
        elif arguments and not (given_id and self._is_sent_again(call, arguments)):
            call.has_arguments = True
            self._reply.append(call.block, arguments)

    def _continued(self, index: int | str | None, given_id: str, name: str, arguments: str) -> _Call | None:
        """The call that a fragment belongs to, or None if it starts one."""
        call = self._latest if index is None else self._by_index.get(index)
        if known := self._by_id.get(given_id):
            if call and call.given_id == given_id:
                known = call
            elif name and call is None:
                return None  # one id for every call
            is_another = name and self._is_followed_by(known, arguments) and not self._is_sent_again(known, arguments)
            return None if is_another and arguments and known.has_arguments else known
        if call is None:  # a new index: a new call, unless the index only counts fragments
            if given_id or name or not self._latest or self._is_followed_by(self._latest, arguments):
                return None
            return self._latest
        if given_id and call.given_id and name:
            return None
        if given_id or name:
            return None if call.block.name and self._is_followed_by(call, arguments) else call
        return call

    def _begin(self, given_id: str) -> _Call:
        call = _Call(self._reply.open("tool-call"), given_id)
        self._reply.identify(call.block, given_id)
        if given_id:
            self._by_id[given_id] = call
        return call

    def _name(self, call: _Call, name: str) -> None:
        block = call.block
        if name.startswith(block.name):
            block.name = name
        elif not call.has_arguments:
            block.name += name  # the name itself came in pieces

    def _is_followed_by(self, call: _Call, arguments: str) -> bool:
        """Whether the call is whole, and these arguments could open the next one."""
        if arguments.lstrip()[:1] not in ("", "{"):
            return False
        if not call.has_arguments:
            return call.said_no_arguments
        content = self._reply.content(call.block)
        if not content[-8:].rstrip().endswith(b"}"):
            return False
        try:
            json.loads(content)
        except (ValueError, RecursionError):
            return False
        return True

    def _is_sent_again(self, call: _Call, arguments: str) -> bool:
        """Some gateways end a streamed call by repeating all of it."""
        return (
            arguments.startswith("{")
            and self._reply.content(call.block) == arguments.encode(errors="replace")
            and self._is_followed_by(call, arguments)
        )

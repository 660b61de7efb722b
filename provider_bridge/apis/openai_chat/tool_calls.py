"""Sorting streamed fragments into tool calls. Providers omit, repeat and reuse both `index` and `id`."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from provider_bridge.apis.openai_chat.types import CallFragment, Function
from provider_bridge.protocol.arguments import ArgumentsEnd, are_same
from provider_bridge.protocol.reply_writer import OpenBlock, ReplyWriter

_NOTHING = Function()


class _Fragment(NamedTuple):
    id: str
    name: str
    arguments: str

    @property
    def could_open_arguments(self) -> bool:
        return self.arguments.lstrip()[:1] in ("", "{")


@dataclass(slots=True)
class _Call:
    block: OpenBlock
    given_id: str = ""
    has_arguments: bool = False
    said_no_arguments: bool = False
    end: ArgumentsEnd = field(default_factory=ArgumentsEnd)


class ToolCalls:
    def __init__(self, reply: ReplyWriter, tool_names: Collection[str]) -> None:
        self.extra_content: dict[str, Any] = {}  # by call id; Gemini wants it back with the call
        self.latest: _Call | None = None
        self._reply = reply
        self._tool_names = tool_names
        self._by_index: dict[int | str | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    @property
    def stop_midway(self) -> bool:
        return bool(self.latest and self.latest.has_arguments and not self._is_whole(self.latest))

    def add(self, sent: CallFragment) -> None:
        if self._simply_continues(sent):
            return
        fragment = _cleaned(sent)
        if not (any(fragment) or sent.extra_content):
            return
        call = self._nearest(sent.index, fragment)
        if call and self._repeats(call, fragment):
            fragment = fragment._replace(arguments="")
        elif call is None or self._starts_another(call, fragment):
            # Arguments that open a call with nothing else are for the same tool again.
            name = fragment.name or (call.block.name if call and not fragment.id else "")
            call, fragment = _Call(self._reply.open("tool-call")), fragment._replace(name=name)
            self._reply.identify(call.block, fragment.id)
        self.latest = self._by_index[sent.index] = call
        if sent.extra_content:
            self.extra_content[call.block.call_id] = sent.extra_content
        self._extend(call, fragment)

    def _simply_continues(self, sent: CallFragment) -> bool:
        """Takes the fragments that nearly all are: more arguments, and nothing else."""
        function, call = sent.function, self._by_index.get(sent.index)
        if not (function and call and call.has_arguments) or sent.id or function.name or sent.extra_content:
            return False
        if type(function.arguments) is not str or function.arguments.lstrip()[:1] == "{" or call is not self.latest:
            return False
        self._reply.append(call.block, function.arguments)
        return True

    def _nearest(self, index: int | str | None, fragment: _Fragment) -> _Call | None:
        """The call that a fragment would continue."""
        at_index = self.latest if index is None else self._by_index.get(index)
        if at_index is None and fragment.name:
            return None
        if at_index and fragment.id in ("", at_index.given_id):
            return at_index
        # A new index with nothing else may only be counting fragments.
        return self._by_id.get(fragment.id) or at_index or (None if fragment.id else self.latest)

    def _starts_another(self, call: _Call, fragment: _Fragment) -> bool:
        if not fragment.could_open_arguments:
            return False
        has_new_id = fragment.id not in ("", call.given_id)
        if fragment.name and call.block.name:
            if fragment.name != call.block.name:
                return has_new_id or not self._name_is_unfinished(call)
            if has_new_id and call.given_id:
                return True
        if call.has_arguments:
            # The name alone is no new call, since some servers repeat it in every fragment.
            return bool(has_new_id or fragment.arguments.strip()) and self._is_whole(call)
        # After a bare {}, arguments under the same id are the real ones.
        return call.said_no_arguments and (has_new_id or bool(fragment.name and fragment.arguments and not fragment.id))

    def _extend(self, call: _Call, fragment: _Fragment) -> None:
        block = call.block
        if fragment.id and not call.given_id:
            call.given_id = fragment.id
            self._by_id[fragment.id] = call
        if fragment.name.startswith(block.name):
            block.name = fragment.name
        elif fragment.name and self._name_is_unfinished(call):
            block.name += fragment.name
        if fragment.arguments == "{}" and not call.has_arguments:
            call.said_no_arguments = True  # perhaps only a placeholder; an empty call ends as {} anyway
        elif fragment.arguments:
            call.has_arguments = True
            self._reply.append(block, fragment.arguments)

    def _name_is_unfinished(self, call: _Call) -> bool:
        """Names can come in pieces. Only the request's tools tell a piece from a call with no arguments."""
        name, known = call.block.name, self._tool_names
        return not call.has_arguments and name not in known and any(tool.startswith(name) for tool in known)

    def _repeats(self, call: _Call, fragment: _Fragment) -> bool:
        """Some gateways end a streamed call by sending all of it again."""
        return (
            bool(fragment.id)
            and (fragment.id, fragment.name or call.block.name) == (call.given_id, call.block.name)
            and fragment.arguments.startswith("{")
            and self._is_whole(call)
            and are_same(fragment.arguments, self._reply.content(call.block))
        )

    def _is_whole(self, call: _Call) -> bool:
        return call.end.is_reached(self._reply.content(call.block))


def _cleaned(sent: CallFragment) -> _Fragment:
    function = sent.function or _NOTHING
    arguments = function.arguments
    if type(arguments) is not str:
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return _Fragment("" if sent.id is None else str(sent.id).strip(), (function.name or "").strip(), arguments)

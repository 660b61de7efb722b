"""One agent's conversation, in each served API. Messages is shaped as Claude Code sends it, and Responses as Codex."""

import base64
import json
import random
from typing import NamedTuple

from tests.support.host import http_request, message

_FILE = 'def read(path):\n    return {"lines": open(path).read().split("\\n")}  # of a long file\n' * 12
_PROPERTIES = {f"option{n}": {"type": "string", "description": "What this option does. " * 5} for n in range(7)}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": ["option0"], "additionalProperties": False}
_ARGUMENTS = {"option0": "src/main.py"}
_CACHED = {"cache_control": {"type": "ephemeral"}}


class Conversation(NamedTuple):
    script: str  # for the provider
    is_streamed: bool = True
    instructions: int = 1  # sentences
    tools: int = 0
    turns: int = 0  # each is a tool call and its result of about 1 KB
    image_bytes: int = 0

    @property
    def system(self) -> str:
        return 'Be "careful" with the user\'s files — and ask.\n' * self.instructions

    @property
    def functions(self) -> list[dict[str, object]]:
        return [{"name": f"tool{n}", "description": "What it does. " * 50} for n in range(self.tools)]

    @property
    def call_ids(self) -> list[str]:
        return [f"call_{n:024}" for n in range(self.turns)]

    @property
    def images(self) -> list[str]:
        return [base64.b64encode(random.Random(0).randbytes(self.image_bytes)).decode()] if self.image_bytes else []


def agent(scale: int) -> Conversation:
    """About 80 KB for each step of the scale."""
    return Conversation("tokens=20", instructions=400 * scale, tools=25 * scale, turns=10 * scale)


def _native(talk: Conversation, route: str) -> dict[str, object]:
    history = [message("Read the files.")]
    for call_id in talk.call_ids:
        call = {"type": "tool-call", "id": call_id, "name": "tool0", "arguments": json.dumps(_ARGUMENTS)}
        result = {"type": "tool-result", "toolCallId": call_id, "content": [{"type": "text", "text": _FILE}]}
        history += [
            message("", "assistant", content=[{"type": "text", "text": "Next."}, call]),
            message("", content=[result], source={"kind": "tool", "callId": call_id}),
        ]
    return {
        "provider": route,
        "model": "m",
        "system": talk.system,
        "tools": [function | {"parameters": _SCHEMA} for function in talk.functions],
        "messages": [*history, message(talk.script)],
    }


def _chat(talk: Conversation, route: str) -> dict[str, object]:
    history = [{"role": "system", "content": talk.system}, {"role": "user", "content": "Read the files."}]
    for call_id in talk.call_ids:
        call = {"id": call_id, "type": "function", "function": {"name": "tool0", "arguments": json.dumps(_ARGUMENTS)}}
        history += [
            {"role": "assistant", "content": "Next.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": _FILE},
        ]
    images = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}} for data in talk.images]
    return {
        "model": f"{route}/m",
        "stream": talk.is_streamed,
        "tools": [{"type": "function", "function": function | {"parameters": _SCHEMA}} for function in talk.functions],
        "messages": [*history, {"role": "user", "content": [*images, {"type": "text", "text": talk.script}]}],
    }


def _responses(talk: Conversation, route: str) -> dict[str, object]:
    def said(role: str, text: str, *images: object) -> dict[str, object]:
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return {"type": "message", "role": role, "content": [*images, part]}

    history = [said("developer", "Work in the sandbox."), said("user", "Read the files.")]
    for call_id in talk.call_ids:
        history += [
            said("assistant", "Next."),
            {"type": "function_call", "call_id": call_id, "name": "tool0", "arguments": json.dumps(_ARGUMENTS)},
            {"type": "function_call_output", "call_id": call_id, "output": _FILE},
        ]
    images = [{"type": "input_image", "image_url": f"data:image/png;base64,{data}"} for data in talk.images]
    tools = [{"type": "function", **function, "strict": False, "parameters": _SCHEMA} for function in talk.functions]
    grouped = [{"type": "namespace", "name": "more", "description": "More.", "tools": tools[20:]}] if tools[20:] else []
    return {
        "model": f"{route}/m",
        "stream": talk.is_streamed,
        "instructions": talk.system,
        "tools": tools[:20] + grouped,
        "input": [*history, said("user", talk.script, *images)],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "medium", "summary": "auto"},
        "prompt_cache_key": "a-session",
    }


def _messages(talk: Conversation, route: str) -> dict[str, object]:
    history = [{"role": "user", "content": "Read the files."}, {"role": "system", "content": "Today is Monday."}]
    for call_id in talk.call_ids:
        call = {"type": "tool_use", "id": call_id, "name": "tool0", "input": _ARGUMENTS}
        history += [
            {"role": "assistant", "content": [{"type": "text", "text": "Next."}, call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": _FILE}]},
        ]
    source = {"type": "base64", "media_type": "image/png"}
    images = [{"type": "image", "source": source | {"data": data}} for data in talk.images]
    return {
        "model": f"{route}/m",
        "stream": talk.is_streamed,
        "system": [{"type": "text", "text": talk.system} | _CACHED],
        "tools": [function | {"input_schema": _SCHEMA} for function in talk.functions],
        "messages": [*history, {"role": "user", "content": [*images, {"type": "text", "text": talk.script} | _CACHED]}],
        "max_tokens": 32_000,
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "medium"},
        "metadata": {"user_id": "a-session"},
    }


SERVED = {  # name: its path, its body, and what the end of a good reply holds
    "Chat": ("/v1/chat/completions", _chat, rb'\[DONE]|"finish_reason": ?"(stop|tool_calls)"'),
    "Responses": ("/v1/responses", _responses, rb'"output_tokens"'),
    "Messages": ("/v1/messages", _messages, rb'message_stop|"stop_reason": ?"(end_turn|tool_use)"'),
    "`/generate`": ("/generate", _native, rb'"kind":"(stop|tool-calls)"'),
}


def request(served: str, talk: Conversation, route: str) -> bytes:
    path, body, _ = SERVED[served]
    data = json.dumps(body(talk, route), ensure_ascii=False, separators=(",", ":")).encode()
    return http_request(path, data, "Connection: close", *["anthropic-version: 2023-06-01"] * (served == "Messages"))

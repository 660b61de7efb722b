"""One conversation in each inbound API, kept as that API's users keep it: each reply goes back as it came."""

import base64
import json
from typing import ClassVar, NamedTuple

import provider_bridge
from tests.support.host import message, read_reply
from tests.support.sdks import anthropic_client, openai_client

PNG = b"\x89PNG, in name only"
PNG_BASE64 = base64.b64encode(PNG).decode()
PNG_URL = f"data:image/png;base64,{PNG_BASE64}"
SCHEMA = {"type": "object", "properties": {"bin": {"type": "integer"}}, "required": ["bin"]}
TOOL = {"name": "find_bin", "description": "Finds a bin.", "parameters": SCHEMA}


class Call(NamedTuple):
    id: str
    name: str
    arguments: dict


class Turn(NamedTuple):
    text: str
    reasoning: str
    calls: list[Call]
    usage: tuple[int, int, int, int]  # fresh input, cache reads, cache writes and output


class _Conversation:
    """`send` takes the API's own fields. FORCED_TOOL and WITH_SCHEMA are such fields."""

    api = None  # that is relayed to a route of the same name in providers.APIS

    def __init__(self, bridge, is_streamed=True):
        self.bridge, self.is_streamed = bridge, is_streamed
        self.history = []
        self.headers = {}  # of the last response, in the served APIs


def _disjoint(total, details, output):
    read, written = (getattr(details, name, None) or 0 for name in ("cached_tokens", "cache_write_tokens"))
    return total - read - written, read, written, output


class Chat(_Conversation):
    api = "chat"
    FORCED_TOOL: ClassVar = {"tool_choice": {"type": "function", "function": {"name": "find_bin"}}}
    WITH_SCHEMA: ClassVar = {
        "response_format": {"type": "json_schema", "json_schema": {"name": "bin", "schema": SCHEMA}}
    }

    def say(self, text, has_image=False):
        self.history.append({"role": "user", "content": self._content(text, has_image)})

    def give_result(self, call, text, has_image=False):
        self.history.append({"role": "tool", "tool_call_id": call.id, "content": self._content(text, has_image)})

    def send(self, model, **fields):
        api = openai_client(self.bridge).chat.completions
        fields |= {"model": model, "messages": self.history, "tools": [{"type": "function", "function": TOOL}]}
        if self.is_streamed:
            with api.stream(**fields, stream_options={"include_usage": True}) as stream:
                self.headers, reply = stream._response.headers, stream.until_done().current_completion_snapshot
        else:
            raw = api.with_raw_response.create(**fields)
            self.headers, reply = raw.headers, raw.parse()
        said, usage = reply.choices[0].message, reply.usage
        self.history.append(said)
        self.finish = reply.choices[0].finish_reason
        asked = () if self.finish == "length" else said.tool_calls or ()
        calls = [Call(call.id, call.function.name, json.loads(call.function.arguments)) for call in asked]
        counts = usage and _disjoint(usage.prompt_tokens, usage.prompt_tokens_details, usage.completion_tokens)
        return Turn(said.content or "", getattr(said, "reasoning_content", ""), calls, counts)

    def _content(self, text, has_image):
        image = {"type": "image_url", "image_url": {"url": PNG_URL}}
        return [{"type": "text", "text": text}, image] if has_image else text


class Responses(_Conversation):
    api = "responses"
    FORCED_TOOL: ClassVar = {"tool_choice": {"type": "function", "name": "find_bin"}}
    WITH_SCHEMA: ClassVar = {"text": {"format": {"type": "json_schema", "name": "bin", "schema": SCHEMA}}}

    def say(self, text, has_image=False):
        self.history.append({"role": "user", "content": self._content(text, has_image)})

    def give_result(self, call, text, has_image=False):
        output = self._content(text, has_image)
        self.history.append({"type": "function_call_output", "call_id": call.id, "output": output})

    def send(self, model, **fields):
        api = openai_client(self.bridge).responses
        fields |= {"model": model, "input": self.history, "tools": [{"type": "function", **TOOL}], "store": False}
        if self.is_streamed:
            with api.stream(**fields) as stream:
                self.headers = stream._response.headers
                reply = [event for event in stream if hasattr(event, "response")][-1].response
        else:
            raw = api.with_raw_response.create(**fields)
            self.headers, reply = raw.headers, raw.parse()
        self.history += reply.output
        self.finish = reply.status
        thoughts = [item for item in reply.output if item.type == "reasoning"]
        calls = [item for item in reply.output if item.type == "function_call" and reply.status == "completed"]
        usage = reply.usage
        return Turn(
            reply.output_text,
            "".join(part.text for item in thoughts for part in item.content or item.summary),
            [Call(call.call_id, call.name, json.loads(call.arguments)) for call in calls],
            usage and _disjoint(usage.input_tokens, usage.input_tokens_details, usage.output_tokens),
        )

    def _content(self, text, has_image):
        image = {"type": "input_image", "image_url": PNG_URL, "detail": "auto"}
        return [{"type": "input_text", "text": text}, image] if has_image else text


class Messages(_Conversation):
    api = "messages"
    FORCED_TOOL: ClassVar = {"tool_choice": {"type": "tool", "name": "find_bin"}}
    WITH_SCHEMA: ClassVar = {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}

    def say(self, text, has_image=False):
        self.history.append({"role": "user", "content": self._content(text, has_image)})

    def give_result(self, call, text, has_image=False):
        result = {"type": "tool_result", "tool_use_id": call.id, "content": self._content(text, has_image)}
        self.history.append({"role": "user", "content": [result]})

    def send(self, model, **fields):
        api = anthropic_client(self.bridge).messages
        tool = {"name": TOOL["name"], "description": TOOL["description"], "input_schema": SCHEMA}
        fields |= {"model": model, "messages": self.history, "tools": [tool], "max_tokens": 2000}
        if self.is_streamed:
            with api.stream(**fields) as stream:
                self.headers, reply = stream.response.headers, stream.get_final_message()
        else:
            raw = api.with_raw_response.create(**fields)
            self.headers, reply = raw.headers, raw.parse()
        self.history.append({"role": "assistant", "content": reply.content})
        self.finish = reply.stop_reason
        text, thought = (
            "".join(getattr(b, kind) for b in reply.content if b.type == kind) for kind in ("text", "thinking")
        )
        asked = () if self.finish == "max_tokens" else reply.content
        calls = [Call(block.id, block.name, block.input) for block in asked if block.type == "tool_use"]
        usage = reply.usage
        cache = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        return Turn(text, thought, calls, (usage.input_tokens, *cache, usage.output_tokens))

    def _content(self, text, has_image):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}}
        return [{"type": "text", "text": text}, image] if has_image else text


class Python(_Conversation):
    FORCED_TOOL: ClassVar = {"tool_choice": "find_bin"}
    WITH_SCHEMA: ClassVar = {"schema": SCHEMA}

    def say(self, text, has_image=False):
        self.history.append(provider_bridge.user(text, *self._images(has_image)))

    def give_result(self, call, text, has_image=False):
        self.history.append(provider_bridge.tool_result(call, text, *self._images(has_image)))

    def send(self, model, **fields):
        reply = self.bridge.client.complete(self.history, model=model, tools=[TOOL], **fields)
        self.history.append(reply.message)
        calls = [Call(call.id, call.name, json.loads(call.arguments)) for call in reply.tool_calls]
        usage = reply.usage
        cache = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        return Turn(reply.text, reply.reasoning, calls, (usage.input_tokens, *cache, usage.output_tokens))

    def _images(self, has_image):
        return [provider_bridge.image(PNG)] if has_image else []


class LibreWebUi(_Conversation):
    def say(self, text):
        self.history.append(message(text))

    def give_result(self, call, text):
        result = {"type": "tool-result", "toolCallId": call.id, "content": [{"type": "text", "text": text}]}
        self.history.append(message("", content=[result], source={"kind": "tool", "callId": call.id}))

    def send(self, model):
        reply, source = self._generate(*model.split("/"))
        assert not reply["failure"]
        source |= {"replayState": reply["replayState"]} if reply["replayState"] else {}
        self.history.append(message("", "assistant", content=reply["blocks"], source={"kind": "model"} | source))
        calls = [Call(call["id"], call["name"], json.loads(call["arguments"])) for call in reply["toolCalls"]]
        counts = tuple(
            reply["usage"].get(f"{name}Tokens", 0) for name in ("input", "cacheRead", "cacheWrite", "output")
        )
        return Turn(reply["text"], reply["reasoning"], calls, counts)

    def _generate(self, provider, model):
        source = {"provider": provider, "model": model}
        response = self.bridge.host.send("/generate", source | {"messages": self.history, "tools": [TOOL]})
        return read_reply(response.read()), source


class Cordis(LibreWebUi):
    """Through the `dsh-native` adapter of a DrivenHost."""

    def __init__(self, bridge, host):
        super().__init__(bridge)
        self._host = host

    def _generate(self, provider, model):
        name = f"native:{provider}:{model}"
        reply = self._host.generate("", name, messages=self.history, tools=[TOOL])
        return reply, {"provider": "dsh-native", "model": name}


SERVED = {
    f"{kind.api}-{manner}": (kind, manner == "streamed")
    for kind in (Chat, Responses, Messages)
    for manner in ("streamed", "whole")
}

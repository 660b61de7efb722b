"""A scripted provider of Anthropic's Messages API, for `Endpoint.respond`.

`respond` plays a tool turn. It thinks, and calls `find_bin`; once a result has come it answers "The tool said: ...",
but only if its thinking came back signed and unchanged. With no tools it says "Hello.".
"""

import json

THINKING = {"type": "thinking", "thinking": "Bin 7 is likely.", "signature": "c2lnbmVkIGJ5IHRoZSBwcm92aWRlcg=="}
CALL = {"type": "tool_use", "id": "toolu_01", "name": "find_bin", "input": {"bin": 7}}
USAGE = {"input_tokens": 9, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 30, "output_tokens": 5}
_DELTAS = {"text": ("text_delta", "text"), "thinking": ("thinking_delta", "thinking")}
_STREAMED = {"text", "thinking", "signature", "input"}


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields, ensure_ascii=False)}\n\n".encode()


def start(index, **block):
    return event("content_block_start", index=index, content_block=block)


def delta(index, **fields):
    return event("content_block_delta", index=index, delta=fields)


def ending(stop_reason="end_turn", **usage):
    return event("message_delta", delta={"stop_reason": stop_reason}, usage=usage) + event("message_stop")


def text(words):
    return {"type": "text", "text": words}


def message(*content, stop_reason=None):
    reason = stop_reason or ("tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn")
    identity = {"id": "msg_01", "type": "message", "role": "assistant", "model": "m"}
    return identity | {"content": list(content), "stop_reason": reason, "stop_sequence": None, "usage": USAGE}


def stream(whole):
    """A message as its events, with each string in two halves."""
    usage = whole["usage"]
    empty = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [event("message_start", message=whole | empty), event("ping")]
    for index, block in enumerate(whole["content"]):
        kind = block["type"]
        if kind == "redacted_thinking":
            events.append(start(index, **block))
        else:
            delta_type, field = _DELTAS.get(kind, ("input_json_delta", "partial_json"))
            content = block[kind] if kind in _DELTAS else json.dumps(block["input"])
            events.append(start(index, **block | {key: type(block[key])() for key in block.keys() & _STREAMED}))
            halves = content[: len(content) // 2], content[len(content) // 2 :]
            events += [delta(index, type=delta_type, **{field: half}) for half in halves]
        if kind == "thinking":
            events.append(delta(index, type="signature_delta", signature=block["signature"]))
        events.append(event("content_block_stop", index=index))
    return b"".join(events) + ending(whole["stop_reason"], output_tokens=usage["output_tokens"])


async def answer(exchange, *content, stop_reason=None):
    whole = message(*content, stop_reason=stop_reason)
    if not exchange.json.get("stream"):
        await exchange.reply(200, whole)
        return
    exchange.begin()
    await exchange.send(stream(whole))
    exchange.end()


async def refuse(exchange, words, status=400, kind="invalid_request_error", headers=None):
    await exchange.reply(status, {"type": "error", "error": {"type": kind, "message": words}}, headers)


def blocks_of(messages):
    return [block for message in messages if isinstance(message["content"], list) for block in message["content"]]


async def respond(exchange, call=CALL, thinking=THINKING):
    if exchange.method == "GET":
        await exchange.reply(200, {"data": [{"type": "model", "id": "m"}], "has_more": False})
        return
    if "count_tokens" in exchange.target:
        await exchange.reply(200, {"input_tokens": 59})
        return
    blocks = blocks_of(exchange.json["messages"])
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    if not results:
        await answer(exchange, *([thinking, call] if exchange.json.get("tools") else [text("Hello.")]))
    elif thinking not in blocks[: [block["type"] for block in blocks].index("tool_use")]:
        await refuse(exchange, "Invalid `signature` in `thinking` block")
    else:
        said = results[-1] if isinstance(results[-1], str) else "".join(part.get("text", "") for part in results[-1])
        await answer(exchange, text(f"The tool said: {said}"))

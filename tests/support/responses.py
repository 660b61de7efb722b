"""A scripted Responses provider: set `endpoint.respond = respond`.

Its first answer is encrypted reasoning and a call of the first tool. Once a tool's output is last, it repeats that
output, but only if the reasoning came back before the call. With no tools it says "Hello.".
"""

import json

ENCRYPTED = "gAAAAA-encrypted-reasoning"
THOUGHT = "The bin must be looked up."
USAGE = {
    "input_tokens": 9,
    "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0},
    "output_tokens": 5,
    "output_tokens_details": {"reasoning_tokens": 2},
    "total_tokens": 14,
}
REASONING = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": THOUGHT}],
    "encrypted_content": ENCRYPTED,
}


def message(text, **fields):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]} | fields


def function_call(name, arguments, number=1):
    ids = {"id": f"fc_{number}", "call_id": f"call_{number}"}
    return {"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments), "status": "completed"}


def response(output, status="completed", **fields):
    settings = {"model": "m", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    outcome = {"status": status, "output": output, "usage": None if status == "in_progress" else USAGE}
    return {"id": "resp_1", "object": "response", "created_at": 1790000000, **settings, **outcome, **fields}


def events(output, status="completed", **fields):
    """The events of a response, as OpenAI sends them."""
    listed = [{"type": "response.created", "response": response([], "in_progress")}]
    for index, item in enumerate(output):
        listed += [event | {"output_index": index} for event in _item_events(item)]
    listed.append({"type": f"response.{status}", "response": response(output, status, **fields)})
    return [event | {"sequence_number": number} for number, event in enumerate(listed)]


def _item_events(item):
    place = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield {"type": "response.output_item.added", "item": item | {"arguments": "", "status": "in_progress"}}
        yield from _text_events("function_call_arguments", "arguments", item["arguments"], place)
    else:
        is_message = item["type"] == "message"
        field, part_name = ("content", "content_part") if is_message else ("summary", "reasoning_summary_part")
        yield {"type": "response.output_item.added", "item": item | {field: []}}
        for number, part in enumerate(item[field]):
            at = place | {f"{field}_index": number} | ({"logprobs": []} if is_message else {})
            yield {"type": f"response.{part_name}.added", **at, "part": part | {"text": ""}}
            yield from _text_events("output_text" if is_message else "reasoning_summary_text", "text", part["text"], at)
            yield {"type": f"response.{part_name}.done", **at, "part": part}
    yield {"type": "response.output_item.done", "item": item}


def _text_events(name, field, text, place):
    for piece in (text[:4], text[4:]):
        yield {"type": f"response.{name}.delta", **place, "delta": piece}
    yield {"type": f"response.{name}.done", **place, field: text}


def encoded(listed):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in listed).encode()


async def answer(exchange, output, status="completed", **fields):
    if exchange.json.get("stream"):
        exchange.begin()
        await exchange.send(encoded(events(output, status, **fields)))
        exchange.end()
    else:
        await exchange.reply(200, response(output, status, **fields))


async def respond(exchange, name=None, arguments=None):
    if exchange.method == "GET":
        await exchange.reply(200, {"data": [{"id": "m"}]})
        return
    items, tools = exchange.json["input"], exchange.json.get("tools")
    if not tools:
        await answer(exchange, [message("Hello.")])
    elif isinstance(items, str) or items[-1].get("type") != "function_call_output":
        await answer(exchange, [REASONING, function_call(name or tools[0]["name"], arguments or {"bin": 7})])
    elif [items[-3].get("encrypted_content"), items[-2].get("call_id"), items[-1]["call_id"]] == _EXPECTED:
        await answer(exchange, [message(f"The tool said: {items[-1]['output']}")])
    else:
        await exchange.reply(400, {"error": {"message": "A call was provided without its required reasoning item."}})


_EXPECTED = [ENCRYPTED, "call_1", "call_1"]

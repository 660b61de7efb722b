"""One scripted tool turn in each outbound API, chosen by the request's path: set `endpoint.respond = respond`.

In each of two rounds it thinks, says a few words and calls `find_bin`. Then it answers. Each thought has its own
signature, except from Ollama, which has none. A request with no tools gets the answer at once.
"""

import json

from tests.support import messages, ollama, responses
from tests.support.endpoint import call_delta, event

APIS = {
    "chat": "openai-completions",
    "responses": "openai-responses",
    "messages": "anthropic-messages",
    "ollama": "ollama",
}
RESULTS = ("Shelf 3", "Shelf 4")  # what the caller's tool must return, round by round
THOUGHTS = ("Bin 0 is likely.", "Bin 1 is likely.")
SIGNATURES = ("c2lnbmVkIHplcm8", "c2lnbmVkIG9uZQ")
ASIDE, ANSWER = "Looking.", "Found both."
FRESH, CACHE_READ, CACHE_WRITE, OUTPUT, REASONING = 9, 20, 30, 5, 2

_INPUT = FRESH + CACHE_READ + CACHE_WRITE
_CACHE = {"cached_tokens": CACHE_READ, "cache_write_tokens": CACHE_WRITE}


def calls_to(endpoint):
    """Its requests for a reply, without those that list or describe models."""
    return [exchange for exchange in endpoint.requests if _api_of(exchange)]


async def respond(exchange):
    if not (answer := _api_of(exchange)):
        await (ollama.respond if "/api/" in exchange.target else messages.respond)(exchange)
        return
    number = sum(result.encode() in exchange.body for result in RESULTS)
    await answer(exchange, number if number < len(RESULTS) and exchange.json.get("tools") else None)


async def _chat(exchange, number):
    deltas, reason = [{"content": ANSWER}], "stop"
    if number is not None:
        detail = {"type": "reasoning.encrypted", "index": 0, "id": f"call_{number}", "data": SIGNATURES[number]}
        call = call_delta(json.dumps({"bin": number}), "find_bin", f"call_{number}")
        call["tool_calls"][0]["type"] = "function"
        deltas = [{"reasoning_content": THOUGHTS[number]}, {"content": ASIDE}, call, {"reasoning_details": [detail]}]
        reason = "tool_calls"
    usage = {"prompt_tokens": _INPUT, "completion_tokens": OUTPUT, "total_tokens": _INPUT + OUTPUT}
    usage |= {"prompt_tokens_details": _CACHE, "completion_tokens_details": {"reasoning_tokens": REASONING}}
    if not exchange.json.get("stream"):
        message = {"role": "assistant"} | {name: value for delta in deltas for name, value in delta.items()}
        await exchange.reply(200, {"choices": [{"message": message, "finish_reason": reason}], "usage": usage})
        return
    events = [event({"role": "assistant"}), *map(event, deltas), event({}, reason)]
    if exchange.json.get("stream_options", {}).get("include_usage"):
        last = {"id": "chatcmpl-0123456789abcdef", "object": "chat.completion.chunk", "choices": [], "usage": usage}
        events.append(f"data: {json.dumps(last)}\n\n".encode())
    await _send(exchange, *events, b"data: [DONE]\n\n")


async def _responses(exchange, number):
    output = [responses.message(ANSWER)]
    if number is not None:
        thought = {"type": "reasoning", "id": f"rs_{number}", "encrypted_content": SIGNATURES[number]}
        thought["summary"] = [{"type": "summary_text", "text": THOUGHTS[number]}]
        aside = responses.message(ASIDE, id=f"msg_{number}")
        output = [thought, aside, responses.function_call("find_bin", {"bin": number}, number)]
    usage = {"input_tokens": _INPUT, "output_tokens": OUTPUT, "total_tokens": _INPUT + OUTPUT}
    usage |= {"input_tokens_details": _CACHE, "output_tokens_details": {"reasoning_tokens": REASONING}}
    await responses.answer(exchange, output, usage=usage)


async def _messages(exchange, number):
    content = [messages.text(ANSWER)]
    if number is not None:
        thought = {"type": "thinking", "thinking": THOUGHTS[number], "signature": SIGNATURES[number]}
        content = [thought, messages.text(ASIDE), messages.CALL | {"id": f"toolu_{number}", "input": {"bin": number}}]
    await messages.answer(exchange, *content)


async def _ollama(exchange, number):
    lines = [ollama.line(content=ANSWER)]
    if number is not None:
        thought, aside = ollama.line(thinking=THOUGHTS[number]), ollama.line(content=ASIDE)
        lines = [thought, aside, ollama.call("find_bin", {"bin": number}, id=f"call_{number}")]
    await _send(exchange, *lines, ollama.line("stop"), content_type="application/x-ndjson")


async def _send(exchange, *pieces, content_type="text/event-stream"):
    exchange.begin(headers={"content-type": content_type})
    await exchange.send(b"".join(pieces))
    exchange.end()


def _api_of(exchange):
    by_ending = {"completions": _chat, "responses": _responses, "messages": _messages, "chat": _ollama}
    return by_ending.get(exchange.target.partition("?")[0].rpartition("/")[2])

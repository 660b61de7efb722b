"""A scripted provider that gives long replies in every API. `python -m benchmarks.providers` prints its URL and serves.

tokens=N                   N text deltas
tokens=N kind=arguments    one tool call, whose argument is source code in N fragments
tokens=N together=K        answer once K such requests have come
"""

import asyncio
import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import cycle, islice

from tests.support import endpoint, messages, ollama, responses

FRAGMENT_BYTES = 16

# One cut falls between } and {, where a call might end and another begin.
_SOURCE = json.dumps('  say(f"{title}{name}", {"key": [0]})\n')[1:-1].ljust(3 * FRAGMENT_BYTES)
_FRAGMENTS = [_SOURCE[at : at + FRAGMENT_BYTES] for at in range(0, len(_SOURCE), FRAGMENT_BYTES)]
_BYTES_A_WRITE = 1 << 20

Parts = Iterator[bytes]


def _each(event, pieces: list[str]) -> Parts:
    return map(lru_cache(event), pieces)


def _chat(pieces: list[str], is_call: bool, is_streamed: bool) -> Parts:
    reason, usage = "tool_calls" if is_call else "stop", {"prompt_tokens": 9, "completion_tokens": len(pieces)}
    delta = endpoint.call_delta if is_call else lambda text: {"content": text}
    if not is_streamed:
        message = endpoint.call_delta("".join(pieces), "tool0", "call_1") if is_call else delta("".join(pieces))
        yield json.dumps({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}).encode()
        return
    yield endpoint.event(endpoint.call_delta("", "tool0", "call_1") if is_call else {"role": "assistant"})
    yield from _each(lambda piece: endpoint.event(delta(piece)), pieces)
    yield endpoint.event({}, reason, usage) + b"data: [DONE]\n\n"


def _responses(pieces: list[str], is_call: bool, is_streamed: bool) -> Parts:
    text = "".join(pieces)
    item = responses.function_call("tool0", {}) | {"arguments": text} if is_call else responses.message(text)
    if not is_streamed:
        yield json.dumps(responses.response([item])).encode()
        return
    events = responses.events([item])
    first, last = (number for number, event in enumerate(events) if "delta" in event)
    yield responses.encoded(events[:first])
    yield from _each(lambda piece: responses.encoded([events[first] | {"delta": piece}]), pieces)
    yield responses.encoded(events[last + 1 :])


def _messages(pieces: list[str], is_call: bool, is_streamed: bool) -> Parts:
    def block(text: str) -> dict[str, object]:
        return messages.CALL | {"name": "tool0", "input": json.loads(text or "{}")} if is_call else messages.text(text)

    if not is_streamed:
        yield json.dumps(messages.message(block("".join(pieces)))).encode()
        return
    kind, field = ("input_json_delta", "partial_json") if is_call else ("text_delta", "text")
    yield messages.event("message_start", message=messages.message() | {"stop_reason": None})
    yield messages.start(0, **block(""))
    yield from _each(lambda piece: messages.delta(0, type=kind, **{field: piece}), pieces)
    yield messages.event("content_block_stop", index=0)
    yield messages.ending("tool_use" if is_call else "end_turn", output_tokens=len(pieces))


def _ollama(pieces: list[str], is_call: bool, is_streamed: bool) -> Parts:
    """It sends a tool call in one piece."""
    if is_call:
        yield ollama.call("tool0", json.loads("".join(pieces)))
    else:
        yield from _each(lambda piece: ollama.line(content=piece), pieces)
    yield ollama.line("stop")


_BY_LAST_SEGMENT = {"completions": _chat, "responses": _responses, "messages": _messages, "chat": _ollama}


@lru_cache(maxsize=1)
def _body(write, count: int, is_call: bool, is_streamed: bool) -> bytes:
    """Each event is an HTTP chunk of its own, as from a real provider."""
    if is_call:  # whole lines, so that no escape is left open
        pieces = ['{"text":"', *islice(cycle(_FRAGMENTS), count - count % len(_FRAGMENTS)), '"}']
    else:
        pieces = [endpoint.WORD] * count
    return b"".join(_each(lambda part: b"%x\r\n%s\r\n" % (len(part), part), write(pieces, is_call, is_streamed)))


@lru_cache
def _gathering(size: int) -> asyncio.Barrier:
    return asyncio.Barrier(size)


async def respond(exchange: endpoint.Exchange) -> None:
    write = _BY_LAST_SEGMENT.get(exchange.target.partition("?")[0].rpartition("/")[2])
    if not write:
        await ollama.respond(exchange)
        return
    script, is_streamed = exchange.script, b'"stream":false' not in exchange.body
    await _gathering(int(script.get("together", 1))).wait()
    exchange.begin(headers={} if is_streamed else {"content-type": "application/json"})
    body = memoryview(_body(write, int(script["tokens"]), "kind" in script, is_streamed))
    for at in range(0, len(body), _BYTES_A_WRITE):
        await exchange.send_framed(body[at : at + _BYTES_A_WRITE])
    exchange.end()


if __name__ == "__main__":
    provider = endpoint.Endpoint(record=False)
    provider.respond = respond
    print(provider.url, flush=True)
    provider.run()

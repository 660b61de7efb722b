"""The endpoint's `tokens=` scripts in the three APIs that can be relayed, streamed and whole."""

import asyncio
import json

from tests.support import messages, responses
from tests.support.endpoint import PROMPT_TOKENS, WORD, follow_script


async def respond(exchange):
    api, script = exchange.target.rpartition("/")[2], exchange.script
    is_streamed = b'"stream":true' in exchange.body.replace(b" ", b"")
    if "tokens" not in script or exchange.method == "GET" or (api == "completions" and is_streamed):
        await follow_script(exchange)
        return
    count, word = int(script["tokens"]), f" {script['word']}" if "word" in script else WORD
    whole, opening, token, closing = {"completions": _chat, "responses": _responses, "messages": _messages}[api](
        word, count
    )
    if not is_streamed:
        exchange.begin(headers={"content-type": "application/json"})
        body = json.dumps(whole).encode()
        opening, token, closing = body[:-1], b" ", body[-1:]
    else:
        exchange.begin()
    await exchange.send(opening)
    for times in [1] * count if "pace" in script else [count]:
        await asyncio.sleep(int(script.get("pace", 0)) / 1000)
        await exchange.send(token, times)
    match script.get("then"):
        case None:
            await exchange.send(closing)
            exchange.end()
        case "hang" if is_streamed:  # a whole reply has no idle timeout
            await exchange.hang()
        case "endless":
            while True:
                await exchange.send(b"data: " + b"x" * 330, times=200)
                await asyncio.sleep(0)
        case _:
            await asyncio.sleep(0)
            exchange.reset()


def _chat(word, count):
    choice = {"message": {"role": "assistant", "content": word * count}, "finish_reason": "stop"}
    return (
        {"choices": [choice], "usage": {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": count}},
        None,
        None,
        None,
    )


def _responses(word, count):
    output, usage = [responses.message(word * count)], {"input_tokens": PROMPT_TOKENS, "output_tokens": count}
    *opening, token, _, text_done, part_done, item_done, completed = responses.events(output, usage=usage)
    parts = opening, [token | {"delta": word}], [text_done, part_done, item_done, completed]
    return completed["response"], *map(responses.encoded, parts)


def _messages(word, count):
    usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": count}
    empty = messages.message() | {"stop_reason": None, "usage": usage | {"output_tokens": 0}}
    return (
        messages.message(messages.text(word * count)) | {"usage": usage},
        messages.event("message_start", message=empty) + messages.start(0, type="text", text=""),
        messages.delta(0, type="text_delta", text=word),
        messages.event("content_block_stop", index=0) + messages.ending(output_tokens=count),
    )

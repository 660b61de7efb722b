"""A scripted Ollama, for `Endpoint.respond`.

Given tools, it thinks and calls the first with {"bin": 7}. Given a tool's result, it thinks and repeats the result.
Otherwise it says "Hi". Like the real one, it cuts a prompt that is too long unless it is told not to.
"""

import json

from tests.support.endpoint import PROMPT_TOKENS

THOUGHT = "I should look it up."
CONTEXT = 200  # words, unless the request has a num_ctx
LARGEST_CONTEXT = 8192

MODELS = {
    "m:latest": {"capabilities": ["completion", "tools", "thinking", "vision"]},
    "llama3.2:latest": {"capabilities": ["completion", "tools"]},
    "tuned:1b": {"capabilities": ["completion"], "parameters": 'stop      "<end>"\nnum_ctx   512'},
    "levels:20b": {"capabilities": ["completion", "thinking"], "thinking": {"values": ["low", "high"]}},
    "vectors:latest": {"capabilities": ["embedding"]},
}


def line(done_reason=None, **message):
    fields = {"model": "m", "message": {"role": "assistant", "content": ""} | message, "done": bool(done_reason)}
    if done_reason:
        fields |= {"done_reason": done_reason, "prompt_eval_count": PROMPT_TOKENS, "eval_count": 2}
    return json.dumps(fields, ensure_ascii=False).encode() + b"\n"


def call(name, arguments, **fields):
    return line(tool_calls=[{"function": {"index": 0, "name": name, "arguments": arguments}} | fields])


async def respond(exchange, models=MODELS):
    name = exchange.json["model"] if exchange.body else ""
    model = models.get(name) or models.get(f"{name}:latest")
    if exchange.target == "/api/version":
        await exchange.reply(200, {"version": "0.24.0"})
    elif exchange.target == "/api/tags":
        await exchange.reply(200, {"models": [{"name": name, "digest": f"of {name}"} for name in models]})
    elif exchange.target == "/v1/models":
        await exchange.reply(200, {"data": [{"id": name} for name in models]})
    elif not model:
        await exchange.reply(404, {"error": f"model '{name}' not found"})
    elif exchange.target == "/api/show":
        info = {"general.architecture": "llama", "llama.context_length": LARGEST_CONTEXT}
        await exchange.reply(200, {"model_info": info} | model)
    elif exchange.target == "/api/chat":
        await _chat(exchange, exchange.json)
    else:
        await exchange.say("Hi, from the part that fitted")


async def _chat(exchange, body):
    words = sum(len(message["content"].split()) for message in body["messages"])
    if words > body.get("options", {}).get("num_ctx", CONTEXT) and body.get("truncate") is False:
        await exchange.reply(400, {"error": "the input length exceeds the context length"})
        return
    last = body["messages"][-1]
    if last["role"] == "tool":
        lines = [line(thinking=THOUGHT), line(content="The tool said: "), line(content=last["content"])]
    elif tools := body.get("tools"):
        lines = [line(thinking=THOUGHT), call(tools[0]["function"]["name"], {"bin": 7}, id="call_1")]
    else:
        lines = [line(content="Hi")]
    exchange.begin(headers={"content-type": "application/x-ndjson"})
    await exchange.send(b"".join([*lines, line("stop")]))
    exchange.end()

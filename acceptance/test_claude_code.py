"""The real Claude Code under `provider-bridge run`, with scripted providers."""

import json
from functools import partial

import pytest

from tests.support import messages
from tests.support.bridge import COMMAND, eventually, route
from tests.support.dsh import DEEPSEEK, FLASH, Dsh, gateway
from tests.support.endpoint import call_delta, event

NOTE = "The bolts are in bin 7."
OVERFLOW = "This model's maximum context length is 131072 tokens. However, you requested 131200 tokens."


@pytest.fixture
def ask(offline, claude):
    (offline.cwd / "note.txt").write_text(NOTE)

    def ask(model, *arguments, prompt="Read note.txt."):
        command = [*COMMAND, "run", "-m", model, "--", claude, "-p", prompt, "--output-format", "json", *arguments]
        done = offline(*command, timeout=120, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return ask


async def read_the_note(exchange):
    """Chat Completions, with reasoning and with a signature on the call, as Gemini has."""
    results = [message["content"] for message in exchange.json["messages"] if message["role"] == "tool"]
    exchange.begin()
    await exchange.send(event({"reasoning_content": "The note will say."}))
    if results:
        await exchange.send(event({"content": f"The tool said: {results[-1]}"}))
    else:
        delta = call_delta('{"file_path":"note.txt"}', "Read", "call_1")
        delta["tool_calls"][0]["extra_content"] = {"signature": "s1"}
        await exchange.send(event(delta))
    await exchange.finish()


read_the_note_in_messages = partial(
    messages.respond, call=messages.CALL | {"name": "Read", "input": {"file_path": "note.txt"}}
)


def test_a_task_on_a_chat_route(served, endpoint, ask):
    endpoint.respond = read_the_note
    answer = ask("p/m")
    assert NOTE in answer["result"]
    assert (answer["usage"]["input_tokens"], answer["usage"]["output_tokens"]) == (18, 2)
    [said] = [message for message in endpoint.requests[-1].json["messages"] if message["role"] == "assistant"]
    assert said["tool_calls"][0]["extra_content"] == {"signature": "s1"}
    first, second = (sent.json["messages"] for sent in endpoint.requests)
    assert second[: len(first)] == first, "the provider's prompt cache would miss"


def test_a_task_on_a_relayed_route(bridge, endpoint, ask):
    bridge.configure({"p": route(endpoint.url, api="anthropic-messages")}).start()
    endpoint.respond = read_the_note_in_messages
    assert NOTE in ask("p/m")["result"]
    sent = endpoint.requests[-1]
    assert (sent.target, b'"cache_control"' in sent.body) == ("/v1/messages?beta=true", True)
    assert sent.headers["anthropic-beta"]


@pytest.mark.parametrize(
    ("model", "respond"),
    [
        (f"{DEEPSEEK}/{FLASH}", read_the_note),
        ("signing/m", read_the_note_in_messages),
        ("signing/m", partial(read_the_note_in_messages, thinking=messages.THINKING | {"thinking": ""})),
    ],
    ids=["DeepSeek", "signed thinking", "a signature alone"],
)
def test_a_task_through_dsh(bridge, endpoint, ask, model, respond):
    endpoint.respond = respond
    with Dsh(bridge, endpoint.url) as dsh:
        dsh.set_settings({"signing": gateway(endpoint.url.removesuffix("/v1"), api="anthropic-messages")})
        bridge.start()
        dsh.add_bundle().start()
        eventually(lambda: model in bridge.model_ids(), 60)
        assert NOTE in ask(model)["result"]


def test_a_conversation_moves_from_a_translated_route_to_a_relayed_one(bridge, endpoint, ask):
    bridge.configure({"p": route(endpoint.url), "q": route(endpoint.url, api="anthropic-messages")}).start()
    endpoint.respond = read_the_note
    ask("p/m")
    endpoint.respond = lambda exchange: messages.answer(exchange, messages.text("Bin 7."))
    assert ask("q/m", "--continue", prompt="Which bin?")["result"] == "Bin 7."
    body = endpoint.requests[-1].body
    assert (NOTE.encode() in body, b"provider-bridge.1" in body) == (True, False)


async def overflow(exchange):
    await exchange.reply(400, {"error": {"message": OVERFLOW}})


async def nearly_fill(exchange):
    """The counts come last, and most of the prompt is cached."""
    usage = {"prompt_tokens": 190_000, "completion_tokens": 1, "prompt_cache_hit_tokens": 189_000}
    exchange.begin()
    await exchange.send(event({"content": "Nearly full."}) + event({}, "stop", usage))
    exchange.end()


@pytest.mark.parametrize(("first", "then"), [(read_the_note, overflow), (nearly_fill, nearly_fill)])
def test_it_compacts(bridge, endpoint, ask, first, then):
    bridge.configure({"p": route(endpoint.url, defaultContextWindow=200_000)}).start()

    async def respond(exchange):
        if b"All about bolts." in exchange.body:
            await exchange.say("Answered from the summary.")
        elif b"<summary>" in exchange.body:
            await exchange.say("<summary>All about bolts.</summary>")
        else:
            await then(exchange)

    endpoint.respond = first
    ask("p/m")
    endpoint.respond = respond
    assert ask("p/m", "--continue", prompt="Which bin?")["result"] == "Answered from the summary."


def test_it_goes_on_where_tokens_cannot_be_counted(served, endpoint, ask):
    assert "Context Usage" in ask("p/m", prompt="/context")["result"]

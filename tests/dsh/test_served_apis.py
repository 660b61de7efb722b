"""The official SDKs on the models of one real DSH, through its DeepSeek adapter and its pi-ai adapter."""

import json

import anthropic
import openai
import pytest

from tests.support import messages, providers, responses
from tests.support.bridge import Bridge, eventually
from tests.support.conversations import SERVED, Chat, Messages, Responses
from tests.support.dsh import DEEPSEEK, FLASH, Dsh, gateway
from tests.support.endpoint import CASES, Endpoint, event, follow_script
from tests.support.providers import ANSWER, APIS, ASIDE, RESULTS, SIGNATURES, THOUGHTS

OFFICIAL = f"{DEEPSEEK}/{FLASH}"
PI_AI = ("chat", "responses", "messages")
REASONS = [{"id": "m", "reasoningEfforts": {"low": "low", "high": "high"}}]

FINISHES = {
    "chat": {"stop": "stop", "tool-calls": "tool_calls", "max-tokens": "length"},
    "responses": {"stop": "completed", "tool-calls": "completed", "max-tokens": "incomplete"},
    "messages": {"stop": "end_turn", "tool-calls": "tool_use", "max-tokens": "max_tokens"},
}

each_caller = pytest.mark.parametrize("caller", SERVED)
each_api = pytest.mark.parametrize("kind", [Chat, Responses, Messages])
both_adapters = pytest.mark.parametrize("model", [OFFICIAL, "chat/m"], ids=["deepseek", "pi-ai"])


@pytest.fixture(scope="module")
def running():
    with Endpoint() as endpoint, Bridge() as bridge, Dsh(bridge, endpoint.url) as dsh:
        urls = dict.fromkeys(PI_AI, endpoint.url) | {"messages": endpoint.url.removesuffix("/v1")}
        dsh.set_settings({name: gateway(url, api=APIS[name], models=REASONS) for name, url in urls.items()})
        bridge.start()
        dsh.add_bundle().start()
        eventually(lambda: len(bridge.model_ids()) == 5, 60)
        yield bridge, endpoint
        assert "unexpected" not in bridge.log


@pytest.fixture
def provider(running):
    endpoint = running[1]
    endpoint.requests.clear()
    endpoint.respond = providers.respond
    return endpoint


@pytest.fixture
def begin(running, provider):
    def begin(kind, is_streamed=True, **image):
        conversation = kind(running[0], is_streamed)
        conversation.say("Find both.", **image)
        return conversation

    return begin


def failure_of(conversation, model, **fields):
    with pytest.raises((openai.APIError, anthropic.APIError)) as caught:
        conversation.send(model, **fields)
    return caught.value


def sdk_of(conversation):
    return anthropic if conversation.api == "messages" else openai


@each_caller
@pytest.mark.parametrize("model", [OFFICIAL, *(f"{name}/m" for name in PI_AI)])
def test_a_tool_turn_with_reasoning(begin, provider, caller, model):
    conversation = begin(*SERVED[caller])
    for number, result in enumerate(RESULTS):
        turn = conversation.send(model)
        [call] = turn.calls
        thought = turn.reasoning.rstrip()  # pi-ai streams a blank line after each summary
        assert (thought, turn.text, *call[1:]) == (THOUGHTS[number], ASIDE, "find_bin", {"bin": number})
        conversation.give_result(call, result)
    answer = conversation.send(model)
    fresh, read, written, output = answer.usage
    assert (answer.text, fresh + written, read, output) == (ANSWER, 39, providers.CACHE_READ, providers.OUTPUT)
    sent = provider.requests[-1].body.decode()
    assert [sent.count(kept) for kept in (THOUGHTS if model == OFFICIAL else SIGNATURES)] == [1, 1]
    assert "provider-bridge.1" not in sent


def thinking(number, text=None):
    return {"type": "thinking", "thinking": THOUGHTS[number] if text is None else text, "signature": SIGNATURES[number]}


def reasoning(number, *texts):
    summary = [{"type": "summary_text", "text": text} for text in texts]
    return {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": SIGNATURES[number]}


REDACTED = {"type": "redacted_thinking", "data": SIGNATURES[1]}
CALL, FUNCTION_CALL = messages.CALL, responses.function_call("find_bin", {"bin": 7})
# Replies whose blocks an API merges, reorders or leaves out. pi-ai matches its replay state to them by position.
SHAPES = {
    "hidden thinking": ("messages", [thinking(0, ""), CALL]),
    "redacted thinking": ("messages", [thinking(0), REDACTED, CALL]),
    "interleaved": ("messages", [thinking(0), messages.text("One."), thinking(1), messages.text("Two."), CALL]),
    "text after a call": ("messages", [thinking(0), CALL, messages.text("Wait.")]),
    "no summary": ("responses", [reasoning(0), FUNCTION_CALL]),
    "two summaries": ("responses", [reasoning(0, "One.", "Two."), reasoning(1, "Three."), FUNCTION_CALL]),
}


@each_caller
@pytest.mark.parametrize("shape", SHAPES)
def test_a_reply_goes_back_to_pi_ais_provider_as_it_came(begin, provider, caller, shape):
    api, content = SHAPES[shape]
    is_messages = api == "messages"
    provider.respond = lambda call: messages.answer(call, *content) if is_messages else responses.answer(call, content)
    conversation = begin(*SERVED[caller])
    conversation.give_result(conversation.send(f"{api}/m").calls[0], RESULTS[0])
    conversation.send(f"{api}/m")
    sent = provider.requests[-1].json
    if is_messages:
        assert sent["messages"][1]["content"] == content
    else:
        assert [item for item in sent["input"] if item.get("type") == "reasoning"] == content[:-1]


@each_caller
@both_adapters
def test_a_rate_limit_is_a_429(begin, provider, caller, model):
    said = "Too many tokens this minute"  # which pi-ai takes for an overflow
    provider.respond = lambda call: call.reply(429, {"error": {"message": said}}, {"retry-after": "7"})
    conversation = begin(*SERVED[caller])
    error = failure_of(conversation, model)
    assert (type(error), said in error.message) == (sdk_of(conversation).RateLimitError, True)
    assert error.response.headers.get("retry-after") == "7"
    assert len(provider.requests) == 1


@each_caller
@both_adapters
def test_overflow_has_each_apis_wording(begin, provider, caller, model):
    said = "This model's maximum context length is 1024 tokens. However, you requested 2840 tokens."
    provider.respond = lambda call: call.reply(400, {"error": {"message": said}})
    conversation = begin(*SERVED[caller])
    error = failure_of(conversation, model)
    assert type(error) is sdk_of(conversation).BadRequestError
    if conversation.api == "messages":
        assert error.body["error"]["message"].startswith("prompt is too long: 2840 tokens > 1024 maximum")
    else:
        assert error.code == "context_length_exceeded"


@each_caller
@both_adapters
def test_a_failure_mid_stream_is_never_a_normal_end(begin, provider, caller, model):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(event({"content": "The"}))
        await exchange.send(f"data: {json.dumps({'error': {'message': 'The GPU fell over'}})}\n\n".encode())
        exchange.end()

    provider.respond = respond
    conversation = begin(*SERVED[caller])
    error = failure_of(conversation, model)
    assert "The GPU fell over" in error.message
    assert conversation.is_streamed or type(error) is sdk_of(conversation).InternalServerError


@each_api
@both_adapters
def test_what_dsh_cannot_take_is_a_400_with_the_field_and_the_way_round(begin, provider, kind, model):
    image, schema = {Chat: ("image_url", "response_format"), Responses: ("input_image", "text.format")}.get(
        kind, ("image", "output_config.format")
    )
    for field, error in {
        image: failure_of(begin(kind, has_image=True), model),
        schema: failure_of(begin(kind), model, **kind.WITH_SCHEMA),
        "tool_choice": failure_of(begin(kind), model, **kind.FORCED_TOOL),
    }.items():
        assert error.status_code == 400
        assert f"{model} cannot take `{field}`" in error.message
        assert "a direct route" in error.message
    assert not provider.requests


@each_api
@both_adapters
def test_hints_are_dropped_and_named(begin, provider, kind, model):
    conversation = begin(kind)
    assert conversation.send(model, extra_body={"top_p": 0.5, "metadata": {"user_id": "u"}}).text == ASIDE
    assert sorted(conversation.headers["x-bridge-dropped"].split(", ")) == ["metadata", "top_p"]
    assert provider.requests[-1].json.keys().isdisjoint({"top_p", "metadata"})


@pytest.mark.parametrize(("kind", "field"), [(Chat, "stop"), (Messages, "stop_sequences")])
def test_only_the_deepseek_adapter_takes_stop_sequences(begin, provider, kind, field):
    error = failure_of(begin(kind), "chat/m", **{field: ["END"]})
    assert (error.status_code, provider.requests) == (400, [])
    assert "`stop` sequences. Leave it out, or use a direct route" in error.message
    begin(kind).send(OFFICIAL, **{field: ["END"]})
    assert provider.requests[-1].json["stop"] == ["END"]


@each_caller
@both_adapters
@pytest.mark.parametrize("name", CASES)
def test_every_stream_case(running, provider, caller, model, name):
    provider.respond, expect = follow_script, CASES[name]["expect"]
    kind, is_streamed = SERVED[caller]
    conversation = kind(running[0], is_streamed)
    conversation.say(f"case={name}")
    if expect["finish"] == "error":
        error = failure_of(conversation, model)
        if not is_streamed or CASES[name]["status"] != 200:  # otherwise it may be an event, after the headers
            headers = error.response.headers
            assert "code" not in expect or headers["x-bridge-code"] == expect["code"]
            assert "retryAfterMs" not in expect or int(headers["retry-after-ms"]) == expect["retryAfterMs"]
        return
    turn = conversation.send(model)
    assert conversation.finish == FINISHES[conversation.api][expect["finish"]]
    assert (turn.text, turn.reasoning) == (expect["text"], expect["reasoning"])
    assert [call[1:] for call in turn.calls] == [(call["name"], call["arguments"]) for call in expect["toolCalls"]]
    assert all(
        call.id == wanted.get("id", call.id) for call, wanted in zip(turn.calls, expect["toolCalls"], strict=True)
    )
    if usage := expect["usage"]:
        assert turn.usage == tuple(usage.get(f"{n}Tokens", 0) for n in ("input", "cacheRead", "cacheWrite", "output"))

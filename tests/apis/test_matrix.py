"""Each inbound API on each outbound one."""

import json
from itertools import permutations, product

import anthropic
import openai
import pytest

from provider_bridge import Refused
from tests.support import providers
from tests.support.bridge import route, settled
from tests.support.conversations import PNG_BASE64, PNG_URL, SCHEMA, SERVED, Cordis, LibreWebUi, Python
from tests.support.dsh import ADAPTER_PLUGIN, DrivenHost
from tests.support.providers import ANSWER, APIS, ASIDE, RESULTS, SIGNATURES, THOUGHTS, calls_to
from tests.support.sdks import http_client

TEXT_ONLY = [{"id": "m"}, {"id": "text", "input": ["text"]}]
ROUTES = {name + twin: {"api": api, "models": TEXT_ONLY} for name, api in APIS.items() for twin in ("", "-twin")}
ROUTES["messages"]["compat"] = {"supportsOutputFormat": True}  # by default, only for Claude
CALLERS = {**SERVED, "python": (Python, True), "libre-webui": (LibreWebUi, True), "dsh-native": (Cordis, True)}
REFUSALS = (openai.BadRequestError, anthropic.BadRequestError, Refused)
COUNTS = (providers.FRESH, providers.CACHE_READ, providers.CACHE_WRITE, providers.OUTPUT)
USAGE = dict.fromkeys(APIS, COUNTS) | {"ollama": (9, 0, 0, 2)}

each_route = pytest.mark.parametrize("api", APIS)
each_caller = pytest.mark.parametrize("caller", CALLERS)
each_full_caller = pytest.mark.parametrize("caller", ["chat-whole", "responses-whole", "messages-whole", "python"])


@pytest.fixture(scope="module")
def cordis(shared):
    with DrivenHost(shared[0], ADAPTER_PLUGIN) as host:
        yield host


@pytest.fixture
def begin(request, daemon, provider):
    """Starts a caller's conversation."""
    provider.respond = providers.respond

    def begin(caller, **image):
        kind, is_streamed = CALLERS[caller]
        conversation = kind(daemon, request.getfixturevalue("cordis") if kind is Cordis else is_streamed)
        conversation.say("Find both.", **image)
        return conversation

    return begin


def tool_round(conversation, model, number, **image):
    turn = conversation.send(model)
    [call] = turn.calls
    assert (turn.reasoning, turn.text, *call[1:]) == (THOUGHTS[number], ASIDE, "find_bin", {"bin": number})
    conversation.give_result(call, RESULTS[number], **image)
    return turn


def chat_history(body):
    for message in body["messages"]:
        yield from (("signature", detail["data"]) for detail in message.get("reasoning_details", ()))
        if message["role"] == "tool":
            yield "result", message["tool_call_id"], message["content"]
        else:
            yield message["role"], message["content"]
        for call in message.get("tool_calls") or ():
            arguments = call["function"]["arguments"]
            yield "call", call["id"], json.loads(arguments) if isinstance(arguments, str) else arguments


def responses_history(body):
    for item in body["input"]:
        match item.get("type"):
            case "reasoning":
                yield "signature", item["encrypted_content"]
            case "function_call":
                yield "call", item["call_id"], json.loads(item["arguments"])
            case "function_call_output":
                yield "result", item["call_id"], item["output"]
            case _:
                yield item["role"], text_of(item["content"])


def messages_history(body):
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            match block["type"]:
                case "thinking":
                    assert block["thinking"] == THOUGHTS[SIGNATURES.index(block["signature"])]
                    yield "signature", block["signature"]
                case "tool_use":
                    yield "call", block["id"], block["input"]
                case "tool_result":
                    yield "result", block["tool_use_id"], text_of(block["content"])
                case _:
                    yield message["role"], block["text"]


def text_of(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def check_history(provider, api, turns, signed):
    """The provider got the whole turn in order, with the signatures of the rounds in `signed` and no others."""
    read = {"responses": responses_history, "messages": messages_history}.get(api, chat_history)
    expected = [("user", "Find both.")]
    for number, turn in enumerate(turns):
        call_id = turn.calls[0].id
        expected += [("signature", SIGNATURES[number])] if number in signed and api != "ollama" else []
        expected += [("assistant", ASIDE), ("call", call_id, {"bin": number}), ("result", call_id, RESULTS[number])]
    sent = calls_to(provider)[-1]
    assert list(read(sent.json)) == expected
    assert b"provider-bridge" not in sent.body


@each_route
@each_caller
def test_a_tool_turn_of_two_rounds(begin, provider, caller, api):
    conversation = begin(caller)
    turns = [tool_round(conversation, f"{api}/m", number) for number in (0, 1)]
    answer = conversation.send(f"{api}/m")
    assert (answer.text, answer.calls) == (ANSWER, [])
    assert [turn.usage for turn in (*turns, answer)] == [USAGE[api]] * 3
    check_history(provider, api, turns, signed={0, 1})


@each_caller
def test_after_a_switch_of_model_each_route_gets_only_its_own_signatures(begin, provider, caller):
    relayed = CALLERS[caller][0].api  # and its twin is left out: between two relays, the bridge changes nothing
    for first, second in [*permutations(APIS, 2), *((api, f"{api}-twin") for api in APIS if api != relayed)]:
        conversation, second_api = begin(caller), second.removesuffix("-twin")
        turns = [tool_round(conversation, f"{first}/m", 0), tool_round(conversation, f"{second}/m", 1)]
        check_history(provider, second_api, turns[:1], signed=())
        assert conversation.send(f"{first}/m").text == ANSWER
        check_history(provider, first, turns, signed={0})


IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": PNG_URL}},
    "responses": {"type": "input_image", "image_url": PNG_URL, "detail": "auto"},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}},
    "ollama": PNG_BASE64,
}


@each_route
@each_full_caller
def test_images_arrive_from_the_user_and_from_a_tool(begin, provider, caller, api):
    conversation = begin(caller, has_image=True)
    tool_round(conversation, f"{api}/m", 0, has_image=True)
    conversation.send(f"{api}/m")
    body = calls_to(provider)[-1].json
    first, *_, last = body["input" if api == "responses" else "messages"]
    if api == "messages":
        [last] = last["content"]
    elif api == "chat" and conversation.api != api:
        assert last["role"] == "user"  # a tool message holds only text, so its image follows it
    for holder in (first, last):
        parts = holder.get("images") or holder.get("output") or holder["content"]
        assert IMAGES[api] in [without_cache_control(part) for part in parts]


def without_cache_control(part):
    return {name: part[name] for name in part.keys() - {"cache_control"}} if isinstance(part, dict) else part


@each_full_caller
def test_an_image_is_refused_by_name_for_a_model_that_takes_only_text(begin, provider, caller):
    conversation = begin(caller, has_image=True)
    for api in APIS.keys() - {conversation.api}:
        with pytest.raises(REFUSALS, match=rf"{api}/text cannot take `\w*image\w*`\. Remove the image"):
            conversation.send(f"{api}/text")
    assert not calls_to(provider)


@each_route
@each_full_caller
def test_a_schema_arrives(begin, provider, caller, api):
    conversation = begin(caller)
    conversation.send(f"{api}/m", **conversation.WITH_SCHEMA)
    match api, calls_to(provider)[-1].json:
        case (
            ("chat", {"response_format": {"type": "json_schema", "json_schema": {"name": str(), "schema": schema}}})
            | ("responses", {"text": {"format": {"type": "json_schema", "name": str(), "schema": schema}}})
            | ("messages", {"output_config": {"format": {"type": "json_schema", "schema": schema}}})
            | ("ollama", {"format": schema})
        ):
            assert schema == SCHEMA
        case _, body:
            pytest.fail(f"no schema in {body}")


@each_full_caller
def test_a_forced_tool_arrives_or_is_refused_by_name(begin, provider, caller):
    for kind, _ in SERVED.values():
        conversation = begin(caller)
        conversation.send(f"{kind.api}/m", **conversation.FORCED_TOOL)
        assert calls_to(provider)[-1].json["tool_choice"] == kind.FORCED_TOOL["tool_choice"]
    provider.requests.clear()
    conversation = begin(caller)
    with pytest.raises(REFUSALS, match=r"ollama/m cannot take `tool(_c|C)hoice`"):
        conversation.send("ollama/m", **conversation.FORCED_TOOL)
    assert not calls_to(provider)


def test_the_ledger_has_each_calls_counts(begin, daemon):
    expected = []
    for caller in CALLERS:
        for api in APIS:
            begin(caller).send(f"{api}/m")
            reasoning = providers.REASONING if api in ("chat", "responses") else 0
            expected.append((f"dsh-native:{api}", "succeeded", *USAGE[api], reasoning))

    def recorded():
        calls = json.loads(daemon.run("usage", "--json", "--last", len(expected)).stdout)["calls"]
        names = ("input", "cacheRead", "cacheWrite", "output", "reasoning")
        return [(c["providerId"], c["outcome"], *(c[f"{name}Tokens"] or 0 for name in names)) for c in calls]

    assert settled(recorded) == expected


def test_a_spent_budget_is_a_402_that_no_sdk_retries(bridge, endpoint):
    endpoint.respond = providers.respond
    routes = {name: route(endpoint.url, api=api) for name, api in APIS.items()}
    bridge.configure(routes, budgets=[{"per": "month", "calls": 1}]).start().client.complete("Hi", model="chat/m")
    sent, http = [], http_client(bridge)
    http.event_hooks["request"].append(sent.append)
    gpt = openai.OpenAI(base_url="http://localhost/v1", api_key="none", http_client=http)
    claude = anthropic.Anthropic(base_url="http://localhost", api_key="none", http_client=http)
    history = [{"role": "user", "content": "Hi"}]
    calls = [
        (gpt.chat.completions, {"messages": history}, {"type": "insufficient_quota", "code": "budget_exceeded"}),
        (gpt.responses, {"input": history}, {"type": "insufficient_quota", "code": "budget_exceeded"}),
        (claude.messages, {"messages": history, "max_tokens": 9}, {"type": "billing_error"}),
    ]
    assert min(gpt.max_retries, claude.max_retries) > 0
    for sdk, fields, expected in calls:
        for api, is_streamed in product(APIS, (True, False)):
            sent.clear()
            with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)) as caught:
                sdk.create(model=f"{api}/m", stream=is_streamed, **fields)
            response = caught.value.response
            assert (response.status_code, response.headers["x-bridge-code"], len(sent)) == (402, "BUDGET_EXCEEDED", 1)
            assert response.json()["error"].items() >= expected.items()
    assert len(calls_to(endpoint)) == 1


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses", "/v1/messages"])
@pytest.mark.parametrize("padding", [0, 200_000], ids=["small", "large"])
def test_the_limit_on_top_level_fields(daemon, provider, path, padding):
    def status(count):
        history = [{"role": "user", "content": "\ud83d" + " " * padding}]
        body = {f"k{number}": 0 for number in range(count - 3)} | {"model": "ollama/m", "max_tokens": 9}
        return daemon.host.send(path, body | {"input" if "responses" in path else "messages": history}).status

    provider.respond = providers.respond
    assert [status(count) for count in (1000, 1001, 5000)] == [200, 413, 413]

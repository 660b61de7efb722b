"""Ollama behind a route that names another API, where it would cut a long prompt and answer all the same."""

import asyncio
from functools import partial

import pytest

from provider_bridge import apis
from provider_bridge.apis.routes import Route, RouteModel
from provider_bridge.sources.direct.recognition import presumed
from tests.service.support import Report
from tests.settings.samples import OLLAMA
from tests.support import ollama
from tests.support.bridge import eventually, route
from tests.support.endpoint import follow_script
from tests.support.host import request
from tests.support.sdks import http_client

KEY = "made-up-key-0001"
LONG = "word " * 300
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def start_example(bridge, endpoint):
    bridge.set_keys(OLLAMA_API_KEY=KEY).config_file.write_text(
        OLLAMA.replace("http://127.0.0.1:11434/v1", endpoint.url)
    )
    return bridge.start()


def post(bridge, content, model="ollama/llama3.2", path="/v1/chat/completions"):
    field, limit = ("input", {}) if path == "/v1/responses" else ("messages", {"max_tokens": 9})
    return http_client(bridge).post(path, json={"model": model, field: [{"role": "user", "content": content}]} | limit)


def targets(endpoint):
    return [exchange.target for exchange in endpoint.requests]


def test_the_manuals_example_refuses_overflow_from_the_first_call_in_every_api(bridge, endpoint):
    async def slowly(exchange):
        await asyncio.sleep(0.3 if exchange.target == "/api/version" else 0)
        await ollama.respond(exchange)

    endpoint.respond = slowly
    start_example(bridge, endpoint)
    for api in apis.APIS.values():
        for path in api.paths[:1]:
            response = post(bridge, LONG, path=path)
            assert (response.status_code, "OLLAMA_CONTEXT_LENGTH" in response.text) == (400, True)
    assert bridge.host.generate(LONG, "ollama", "llama3.2")["code"] == "CONTEXT_WINDOW_EXCEEDED"
    asked = bridge.run("ask", LONG)
    assert (asked.returncode, asked.stdout, "CONTEXT_WINDOW_EXCEEDED" in asked.stderr) == (1, "", True)

    assert bridge.host.generate("Hello", "ollama", "llama3.2")["text"] == "Hi"
    assert endpoint.requests[-1].json["options"] == {"num_predict": 4096}
    assert [model.context_window for model in bridge.client.catalog().models] == [None]
    lookups = [target for target in targets(endpoint) if target != "/api/chat"]
    assert lookups == [
        "/api/version",
        "/api/tags",
        "/api/show",
    ]
    assert {exchange.headers["authorization"] for exchange in endpoint.requests} == {f"Bearer {KEY}"}


def test_ollama_that_starts_after_the_daemon_and_a_model_that_is_pulled_later(bridge, endpoint):
    endpoint.respond = lambda exchange: exchange.reply(502, {"error": "the proxy's server is down"})
    start_example(bridge, endpoint)
    assert post(bridge, LONG).status_code == 502
    endpoint.respond = partial(ollama.respond, models={})
    assert "ollama pull llama3.2" in post(bridge, LONG).text
    endpoint.respond = ollama.respond
    assert "cannot take" in post(bridge, [IMAGE]).text
    assert "context_length_exceeded" in post(bridge, LONG).text
    assert "/v1/chat/completions" not in targets(endpoint)


def test_another_server_under_that_name_is_asked_once_and_then_relayed(bridge, endpoint):
    async def other(exchange):
        await (follow_script(exchange) if exchange.body else exchange.reply(404, {}))

    endpoint.respond = other
    start_example(bridge, endpoint)
    assert [bridge.host.generate("Hello", "ollama", "llama3.2")["finish"] for _ in range(2)] == ["stop"] * 2
    assert targets(endpoint) == ["/api/version", *["/v1/chat/completions"] * 2]
    assert [model.context_window for model in bridge.client.catalog().models] == [131072]

    async def gone(exchange):
        exchange.reset()

    endpoint.respond = gone
    assert bridge.host.generate("Hello", "ollama", "llama3.2")["code"] == "TRANSPORT"
    endpoint.respond = ollama.respond
    assert "context_length_exceeded" in post(bridge, LONG).text


def test_its_list_gives_it_away_and_doctor_finds_what_the_daemon_cannot(bridge, endpoint):
    endpoint.respond = ollama.respond
    extra = {"top_p": 0.5, "reasoning_effort": "none", "user": "me"}
    routes = {"found": route(endpoint.url, discover=True, models=[], extraBody=extra), "hidden": route(endpoint.url)}
    bridge.configure(routes).start()
    eventually(lambda: "found/m:latest" in bridge.model_ids())
    assert "context_length_exceeded" in post(bridge, LONG, "found/m").text
    body = endpoint.requests[-1].json
    assert (body["options"], body["think"], "user" in body) == ({"top_p": 0.5, "num_predict": 9}, False, False)
    report = Report(bridge)
    assert report.names("provider:hidden", "may be cut without an error", "warning")
    assert [finding["status"] for finding in report.findings if finding["check"] == "provider:found"] == ["ok"]


def test_doctor_warns_of_a_proxy_that_hides_the_native_api(bridge, endpoint):
    async def only_v1(exchange):
        await (ollama.respond(exchange) if exchange.target.startswith("/v1/") else exchange.reply(404, {}))

    endpoint.respond = only_v1
    bridge.configure({"ollama": route(endpoint.url)})
    assert Report(bridge).names("provider:ollama", "its own API does not answer", "warning")


def test_a_half_changed_route_is_not_asked_until_it_is_called(bridge, endpoint):
    endpoint.respond = ollama.respond
    start_example(bridge, endpoint)
    assert post(bridge, "Hello").status_code == 200
    endpoint.requests.clear()
    bridge.set_keys(OLLAMA_API_KEY="another-vendors-key-0002")
    eventually(lambda: "new generation" in bridge.log)
    assert bridge.host.refusal(request("Hello", "ollama", "llama3.2", instanceId="old"))[1] == "STALE_INSTANCE"
    assert endpoint.requests == []
    assert "context_length_exceeded" in post(bridge, LONG).text


@pytest.mark.parametrize(
    ("name", "url", "model", "native"),
    [
        ("local", "http://127.0.0.1:11434/v1", "m", "http://127.0.0.1:11434"),
        ("ollama", "https://llm.example/a/v1?team=1", "m", "https://llm.example/a?team=1"),
        ("gpu", "http://ollama.lan/v1", "m", "http://ollama.lan"),
        ("gpu", "http://10.0.0.2:9/v1", "qwen3:8b", "http://10.0.0.2:9"),
        ("local", "http://127.0.0.1:8080/v1", "m", None),
        ("gateway", "https://gateway.example/v1", "m:free", None),
        ("ollama", "https://openrouter.ai/api/v1", "m:free", None),
        ("ollama", "https://ollama.com/v1", "qwen3:8b", None),
    ],
)
def test_which_routes_are_asked(name, url, model, native):
    stated = Route(id=name, display_name=name, base_url=url, compat=None, models=(RouteModel(id=model, name=model),))
    found = presumed(stated)
    assert (found and found.base_url) == native

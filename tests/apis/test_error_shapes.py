"""However a provider words an error, each served API gives a failure with the provider's words and no key."""

import json

import pytest

from tests.support import providers
from tests.support.bridge import Bridge, route
from tests.support.endpoint import Endpoint
from tests.support.sdks import http_client

KEY, KEY_IN_BODY = "sk-Zq81mXv0PpL4tt92Ka77", "Yy73Hh10Qq55Ww88Ee"
SAID = f"No such plan for {KEY} or {KEY_IN_BODY} at top_k 40 in eu-central"
SHOWN = "No such plan for [redacted] or [redacted] at top_k 40 in eu-central"
HELLO = [{"role": "user", "content": "hello"}]
REQUESTS = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/responses": {"input": "hello"},
    "/v1/messages": {"messages": HELLO, "max_tokens": 50},
}


@pytest.fixture(scope="module")
def answers():
    """Call it with a provider's response, to get the response of each served API from each route."""
    with Endpoint() as endpoint, Bridge() as bridge:
        extra = {"gateway": {"api_key": KEY_IN_BODY, "region": "eu-central"}, "top_k": 40}
        routes = {
            name: route(endpoint.url, api=api, apiKeyEnv="KEY", extraBody=extra) for name, api in providers.APIS.items()
        }
        client = http_client(bridge.configure(routes).set_keys(KEY=KEY).start())

        def answers(status, body, *, streams=(False, True), names=routes):
            async def respond(exchange):
                if exchange not in providers.calls_to(endpoint):
                    await providers.respond(exchange)
                    return
                exchange.begin(status, {"x-ratelimit-key": KEY[:-3]} if status >= 400 else {})
                await exchange.send(body.encode())
                exchange.end()

            endpoint.respond = respond
            return [
                client.post(path, json={"model": f"{name}/m", "stream": stream, **request})
                for name in names
                for path, request in REQUESTS.items()
                for stream in streams
            ]

        yield answers


def check(responses, code, shown=SHOWN):
    for response in responses:
        assert response.headers.get("x-bridge-code") == code, response.request.content
        assert shown in response.json()["error"]["message"], response.request.content
        assert KEY[3:12] not in f"{response.text} {list(response.headers.values())}"


@pytest.mark.parametrize(
    ("status", "document", "code"),
    [
        (401, {"error": {"message": SAID}}, "AUTH"),
        (200, {"detail": SAID}, "SERVER"),
        (200, {"code": 401, "msg": SAID, "success": False}, "AUTH"),
        (200, {"choices": None, "base_resp": {"status_code": 1004, "status_msg": SAID}}, "SERVER"),
    ],
)
def test_an_error_in_place_of_a_reply(answers, status, document, code):
    check(answers(status, json.dumps(document)), code)


@pytest.mark.parametrize("event", [f"event: error\ndata: {SAID}", f'data: {{"type":"error","message":"{SAID}"}}'])
def test_an_error_event(answers, event):
    check(
        answers(200, f"{event}\n\ndata: [DONE]\n\n", streams=[True], names=["chat", "responses", "messages"]), "SERVER"
    )


def test_plain_text_is_not_relayed_as_a_stream(answers):
    for response in answers(200, f"{SAID}\n\n"):
        assert response.status_code == 502
        assert KEY not in response.text

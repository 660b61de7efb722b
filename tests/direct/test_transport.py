import asyncio
import json
import socket
import ssl

import pytest
import trustme

from tests.support.bridge import Bridge, eventually, route
from tests.support.endpoint import CASES, Endpoint, event, follow_script
from tests.support.host import check_case

KEY = "sk-planted-0123456789abcdef"


@pytest.fixture(scope="module")
def replaying():
    with Endpoint() as endpoint, Bridge() as bridge:
        yield bridge.configure({"p": route(endpoint.url)}).start()


@pytest.mark.parametrize("split", ["", " split=bytes"])
@pytest.mark.parametrize("name", CASES)
def test_cases_end_to_end(replaying, name, split):
    check_case(replaying.host.generate(f"case={name}{split}"), CASES[name]["expect"])


def test_connections_are_pooled_even_when_the_body_ends_late(served, endpoint):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(event({"content": "Hi"}, "stop") + b"data: [DONE]\n\n")
        await asyncio.sleep(0.02)
        exchange.end()
        ended.append(exchange)

    ended = []
    endpoint.respond = respond
    for count in range(1, 4):
        assert served.host.generate("Hello")["text"] == "Hi"
        eventually(lambda count=count: len(ended) == count)
    assert len({exchange.port for exchange in endpoint.requests}) == 1


def test_done_finishes_the_call_though_the_body_never_ends(served, endpoint):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(event({"content": "Hi"}, "stop") + b"data: [DONE]\n\n")
        await exchange.hang()

    endpoint.respond = respond
    assert served.host.generate("Hello")["finish"] == "stop"
    assert endpoint.requests[0].closed.wait(5)


def test_a_dead_pooled_connection_fails_no_call(served, endpoint):
    async def respond(exchange):
        await follow_script(exchange)
        exchange.close()

    endpoint.respond = respond
    assert {served.host.generate("Hello")["finish"] for _ in range(30)} == {"stop"}
    assert len(endpoint.requests) == 30


def test_a_call_that_the_provider_may_have_started_is_not_sent_again(served, endpoint):
    async def crash(exchange):
        await asyncio.sleep(0.7)
        exchange.reset()

    served.host.generate("Hello")
    endpoint.respond = crash
    assert served.host.generate("Hello")["code"] == "TRANSPORT"
    assert len(endpoint.requests) == 2


def test_transport_failures(bridge, endpoint):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = route(f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        bridge.configure({"p": route(endpoint.url, streamIdleTimeoutMs=400), "down": down}).start()
        assert bridge.host.generate("Hello", "down")["code"] == "TRANSPORT"
    assert bridge.host.generate("tokens=2 then=reset")["code"] == "TRANSPORT"
    assert bridge.host.generate("fault=hang")["code"] == "TIMEOUT"
    assert bridge.host.generate("tokens=2 then=hang")["code"] == "TIMEOUT"
    assert bridge.host.generate("tokens=12 pace=50")["finish"] == "stop"


def test_redirects_are_not_followed(served, endpoint):
    endpoint.respond = lambda exchange: exchange.reply(307, {}, {"location": f"{endpoint.url}/elsewhere"})
    assert served.host.generate("Hello")["code"] == "HTTP_307"
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("trust", ["SSL_CERT_FILE", "wrong name", None])
def test_https(bridge, trust):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("other.test" if trust == "wrong name" else "127.0.0.1").configure_cert(context)
    if trust:
        bridge.env["SSL_CERT_FILE"] = str(bridge.home / "ca.pem")
        authority.cert_pem.write_to_path(bridge.env["SSL_CERT_FILE"])
    with Endpoint(context) as endpoint:
        reply = bridge.configure({"p": route(endpoint.url)}).start().host.generate("tokens=20000")
    if trust == "SSL_CERT_FILE":
        assert reply["text"] == " word" * 20_000
    else:
        # Not "could not be read": without the variable, the system's store was found and consulted.
        assert "not trusted" in reply["failure"]["message"]


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_a_proxy_carries_remote_routes_and_never_loopback_ones(bridge, endpoint, variable):
    with Endpoint() as proxy:
        bridge.env[variable] = f"http://127.0.0.1:{proxy.port}"
        routes = {"p": route(endpoint.url), "named": route(f"http://localhost:{endpoint.port}/v1")}
        bridge.configure(routes | {"remote": route("http://gateway.invalid/v1")}).start()
        assert {bridge.host.generate("Hello", name)["finish"] for name in ("p", "named", "remote")} == {"stop"}
    assert [exchange.target for exchange in proxy.requests] == ["http://gateway.invalid/v1/chat/completions"]
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("keys", [{"headers": {"Api-Key": KEY}}, {"query": f"?key={KEY}"}], ids=["header", "query"])
def test_a_reply_that_holds_a_credential_is_not_altered(bridge, endpoint, keys):
    endpoint.respond = lambda exchange: exchange.say(f"{KEY} for Libre WebUI chat")
    headers = {"X-Title": "Libre WebUI chat"} | keys.get("headers", {})
    bridge.configure({"p": route(endpoint.url + keys.get("query", ""), headers=headers)}).start()
    assert bridge.host.generate("Hello")["text"] == f"{KEY} for Libre WebUI chat"


@pytest.mark.parametrize("place", ["status", "event", "finish"])
def test_a_quoted_key_or_prompt_goes_no_further(bridge, endpoint, place):
    async def respond(exchange):
        problem = {"error": {"message": f"{KEY} may not ask {exchange.body}", "code": KEY}}
        if place == "status":
            await exchange.reply(400, problem, {"x-request-id": KEY})
            return
        exchange.begin()
        if place == "event":
            await exchange.send(f"data: {json.dumps(problem)}\n\n".encode())
        await exchange.finish(KEY if place == "finish" else "stop")

    endpoint.respond = respond
    bridge.configure({"p": route(endpoint.url, apiKeyEnv="KEY")}, trace=True).set_keys(KEY=KEY).start()
    reply = bridge.host.generate("my private words")
    for seen in (json.dumps(reply), bridge.log):
        assert KEY[3:] not in seen.lower()
        assert "private words" not in seen

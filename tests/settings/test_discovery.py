"""Listing a route's models, and what health and `ask` say when a list or a call fails."""

import json
import time

import pytest

from provider_bridge import CallFailed
from provider_bridge.apis.openai_shared import list_models
from tests.support.bridge import eventually, route
from tests.support.endpoint import Endpoint


def discovering(url, **keys):
    return route(url, models=[], discover=True, **keys)


def listed(*pages):
    """The models in these answers, and the paths that were asked for."""
    listing = list_models(None)
    paths = [next(listing).path]
    try:
        for page in pages:
            paths.append(listing.send(json.dumps(page).encode()).path)
    except StopIteration as end:
        return end.value, paths
    raise AssertionError("it wants another page")


def keys_sent(endpoint):
    return {exchange.headers.get("authorization") for exchange in endpoint.requests}


def code(bridge):
    return bridge.services()["provider:p"].code


@pytest.mark.parametrize("field", ["context_length", "context_window", "max_model_len", "max_context_length"])
def test_the_context_window_wherever_vendors_put_it(field):
    (model,), _ = listed([{"id": "m", "context_length": None, "description": "cut \ud83d", field: 4096}])
    assert (model.id, model.name, model.context_window) == ("m", "m", 4096)


def test_only_models_that_can_chat():
    others = [
        "text-embedding-3-small",
        "nomic-embed-text:latest",
        "models/gemini-embedding-001",
        "whisper-1",
        None,
        " ",
    ]
    entries = [{"id": name} for name in ["gpt-4o", "embedded-coder", *others]]
    entries += [{"id": "bge", "type": "embedding"}, {"id": "ocr", "capabilities": {"completion_chat": False}}]
    assert [model.id for model in listed({"data": entries})[0]] == ["gpt-4o", "embedded-coder"]


def test_pages_that_do_not_advance_are_an_error():
    with pytest.raises(ValueError, match="do not end"):
        listed(*[{"data": [{"id": "a"}], "has_more": True}] * 2)


def test_paging_keeps_the_routes_query(bridge, endpoint):
    def respond(exchange):
        is_first = "after" not in exchange.target
        return exchange.reply(200, {"data": [{"id": "a/1" if is_first else "b"}], "has_more": is_first})

    endpoint.respond = respond
    bridge.configure({"p": discovering(f"{endpoint.url}?v=1")}).start()
    eventually(lambda: bridge.model_ids() == ["p/a/1", "p/b"])
    assert endpoint.requests[1].target == "/v1/models?after=a%2F1&after_id=a%2F1&v=1"


@pytest.mark.parametrize("order", [1, -1])
def test_moving_to_another_vendor_in_two_saves_sends_neither_the_others_key(bridge, endpoint, order):
    bridge.configure({"p": discovering(endpoint.url, apiKeyEnv="K")}).set_keys(K="old").start()
    eventually(bridge.model_ids)
    with Endpoint() as vendor:
        moved = {"p": discovering(vendor.url, apiKeyEnv="K")}
        first, second = [lambda: bridge.set_keys(K="new"), lambda: bridge.configure(moved)][::order]
        first()
        eventually(lambda: code(bridge) == "LISTING_HELD")
        assert "models --refresh" in bridge.services()["provider:p"].detail
        second()
        eventually(lambda: vendor.requests and code(bridge) is None)
        assert (keys_sent(endpoint), keys_sent(vendor)) == ({"Bearer old"}, {"Bearer new"})


def test_a_rotation_keeps_the_list_until_a_call_or_a_refresh_proves_the_key(bridge, endpoint, cli):
    bridge.configure({"p": discovering(endpoint.url, apiKeyEnv="K")}).set_keys(K="first").start()
    models = eventually(bridge.model_ids)
    bridge.set_keys(K="second").client.complete("tokens=1", model="p/found")
    eventually(lambda: code(bridge) is None)
    sent = [(exchange.method, exchange.headers["authorization"]) for exchange in endpoint.requests]
    assert sent == [("GET", "Bearer first"), ("POST", "Bearer second"), ("GET", "Bearer second")]

    endpoint.respond = lambda exchange: exchange.reply(500, {})
    bridge.set_keys(K="third")
    assert "provider:p: Its models could not be listed" in cli("models", "--refresh").stderr
    assert (endpoint.requests[-1].headers["authorization"], bridge.model_ids()) == ("Bearer third", models)


def test_removing_the_keys_name_applies_live(bridge, endpoint):
    bridge.configure({"p": discovering(endpoint.url, apiKeyEnv="ABSENT")}).start()
    assert code(bridge) == "MISSING_CREDENTIAL"
    bridge.configure({"p": discovering(endpoint.url)})
    eventually(bridge.model_ids)


def test_models_refreshes_and_searches(served, endpoint, cli):
    served.configure({"p": route(endpoint.url), "q": discovering(endpoint.url)})
    shown = cli("models", "--refresh", "Q/", "found")
    assert ([line.split()[0] for line in shown.stdout.splitlines()], shown.stderr) == (["MODEL", "q/found"], "")
    assert cli("models", "absent").stderr == "No model matches absent.\n"


def test_health_follows_calls_that_fail_on_the_key_or_the_address(served):
    def state_after(script):
        try:
            served.client.complete(script, model="p/m")
        except CallFailed:
            time.sleep(0.05)  # the broker records a call just after its last chunk has left
        return served.client.health().ready, code(served)

    for script in ("fault=404", "fault=401", "fault=reset"):
        assert state_after(script) == (False, "CALL_FAILED")
    served.set_keys(UNRELATED="edit")
    state_after("fault=401")
    eventually(lambda: "settings read again" in served.log)
    assert ("you sent" in served.client.health().error, "you sent" in served.log) == (True, False)
    for script in ("tokens=1", "fault=404", "fault=400"):
        assert state_after(script) == (True, None)


@pytest.mark.parametrize("name", [["-m", "m"], []])
def test_ask_completes_a_name_only_when_every_list_is_known(bridge, endpoint, cli, name):
    with Endpoint() as local:
        local.respond = lambda exchange: exchange.reply(503, {})
        bridge.configure({"remote": route(endpoint.url), "local": discovering(local.url)}).start()
        refused = cli("ask", *name, "Hello")
        assert (refused.exit_code, endpoint.requests) == (1, [])
        assert "provider:local: Its models could not be listed" in refused.stderr
        assert cli("ask", "-m", "remote/m", "Hello").exit_code == 0

        local.respond = lambda exchange: exchange.reply(200, {"data": []})
        bridge.client.reload()
        assert cli("ask", *name, "Hello").exit_code == 0


def test_ask_names_a_rejected_edit(served, cli):
    served.config_file.write_text("model:\n\tproviders: {new: {}}\n")
    served.client.reload()
    assert f"settings: {served.config_file}:2: a tab" in cli("ask", "-m", "new/m", "Hello").stderr


def test_a_key_that_is_refused_with_status_200_is_named(bridge, endpoint):
    endpoint.respond = lambda exchange: exchange.reply(200, {"code": 401, "msg": "Token expired", "success": False})
    bridge.configure({"p": discovering(endpoint.url)}).start()
    eventually(lambda: code(bridge) == "LISTING_FAILED")
    assert "The provider said: Token expired (AUTH)" in bridge.services()["provider:p"].detail

"""`doctor` names the cause of each common mistake in a provider, and `--call` finds those that only a call shows."""

import os
from unittest import mock

import pytest

from provider_bridge import __version__
from provider_bridge.doctor import dsh as dsh_checks
from provider_bridge.protocol.health import Health, Service
from provider_bridge.service.target import Target
from tests.service.support import Report, succeeds
from tests.support.bridge import eventually, route
from tests.support.dsh import DEEPSEEK
from tests.support.endpoint import follow_script

BAD_KEY = {"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}


def calls(endpoint):
    return [request for request in endpoint.requests if request.method == "POST"]


@pytest.fixture
def answering(endpoint):
    """Gives each path its status and body. Any other call is answered, and any other GET is not found."""

    def answering(answers):
        async def respond(exchange):
            path = exchange.target.removeprefix("/v1/").partition("?")[0]
            if path in answers or exchange.method == "GET":
                await exchange.reply(*answers.get(path, (404, {"error": "not found"})))
            else:
                await follow_script(exchange)

        endpoint.respond = respond

    return answering


def listing(*ids):
    return 200, {"data": [{"id": model} for model in ids]}


def test_mistakes_that_need_no_call(bridge, endpoint, answering):
    answering(
        {
            "bare/v1/models": listing("m"),
            "lm-studio/models": (200, {"error": "Unexpected endpoint or method."}),
            "lm-studio/v1/models": listing("m"),
            "locked/v1/models": (401, {"error": "no key"}),
            "gemini/models": (400, BAD_KEY),
            "local/models": listing("other:1b"),
            "pulled/models": listing("m:latest"),
            "ollama/models": (200, {"data": None}),
            "empty/models": listing(),
        }
    )
    names = ("bare", "lm-studio", "locked", "gemini", "local", "pulled", "ollama", "empty")
    bridge.configure({name: route(f"{endpoint.url}/{name}?tenant=1", apiKeyEnv="P_KEY") for name in names})
    report = Report(bridge.set_keys(P_KEY="made-up-key-of-the-file"))
    for name in ("bare", "lm-studio", "locked"):
        assert str(bridge.config_file) in report.names(f"provider:{name}", "baseURL lacks /v1")
    assert str(bridge.keys_file) in report.names("provider:gemini", "API key not valid")
    for name in ("local", "ollama"):
        assert report.names(f"provider:{name}", "has not pulled m.") == "ollama pull m"
    assert report.names("provider:pulled", "Models listed: 1", "ok")
    assert report.names("provider:empty", "no model at all")
    assert calls(endpoint) == []


def test_call_makes_one_tiny_call_a_provider_and_settles_what_the_list_left_open(bridge, endpoint, answering):
    answering(
        {
            "any-key/models": listing("m"),
            "any-key/chat/completions": (400, BAD_KEY),
            "typo/models": listing("other"),
            "typo/chat/completions": (404, {"error": {"message": "model 'm' not found"}}),
            "alias/models": listing("other"),
            "two/models": listing("m", "default"),
        }
    )
    names = ("any-key", "typo", "alias", "no-list", "two")
    routes = {name: route(f"{endpoint.url}/{name}", apiKeyEnv="P_KEY") for name in names}
    routes["two"]["models"].append({"id": "default"})
    bridge.configure(routes, model={"route": "two", "model": "default"}).set_keys(P_KEY="made-up-key-of-the-file")
    report = Report(bridge.start())
    assert (report.faults, calls(endpoint)) == ([], [])
    for name in ("typo", "alias", "no-list"):
        assert report.names(f"provider:{name}", "call", "warning") == "provider-bridge doctor --call"

    report = Report(bridge, "--call")
    assert str(bridge.keys_file) in report.names("provider:any-key", "API key not valid")
    assert str(bridge.config_file) in report.names("provider:typo", "model 'm' not found")
    assert report.names("provider:two", "default answered a call", "ok")
    assert [found["check"] for found in report.findings if found["mend"]] == ["provider:any-key", "provider:typo"]
    assert sorted(call.target.split("/")[2] for call in calls(endpoint)) == sorted(names)
    assert {call.json["max_tokens"] for call in calls(endpoint)} == {16}


def test_call_tries_a_default_model_that_is_named_without_its_tag(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url, models=[{"id": "first"}, {"id": "wanted:latest"}])}).start()
    bridge.env["LIBRE_CORDIS_MODEL"] = "wanted"
    Report(bridge, "--call")
    assert [call.json["model"] for call in calls(endpoint)] == ["wanted:latest"]


def test_call_tries_the_providers_of_dsh(bridge, endpoint, dsh):
    succeeds(bridge.start().run("install"))
    dsh.start()
    eventually(lambda: f"provider:{DEEPSEEK}" in bridge.services(), 60)
    assert Report(bridge, "--call").names(f"provider:{DEEPSEEK}", "answered a call", "ok")

    endpoint.respond = lambda exchange: exchange.reply(401, {"error": {"message": "Authentication Fails"}})
    assert Report(bridge, "--call").names(f"provider:{DEEPSEEK}", "(AUTH)") == "dsh --profile web"


def test_call_with_no_daemon_reports_only_that(bridge, endpoint):
    report = Report(bridge.configure({"p": route(endpoint.url)}), "--call")
    assert ([fault["check"] for fault in report.faults], calls(endpoint)) == (["daemon"], [])


def test_a_route_whose_last_call_failed_is_reported_until_a_call_succeeds(served, endpoint, answering):
    answering({"models": listing("m"), "chat/completions": (401, BAD_KEY)})
    assert served.run("ask", "hello").returncode == 1
    endpoint.respond = follow_script
    assert [found["mend"] for found in Report(served).findings if found["mend"]] == ["provider-bridge doctor --call"]
    assert [found for found in Report(served, "--call").findings if found["mend"]] == []


def test_a_frozen_dsh_is_not_told_to_renew_its_bundle(bridge):
    link = Service("dsh", "failed", "Any wording.", "DSH_UNRESPONSIVE")
    health = Health(True, True, False, [link], __version__)
    with mock.patch.dict(os.environ, bridge.env, clear=True):
        (finding,) = dsh_checks.check(Target(None, None), health)
    assert finding == ("dsh", "fault", "Any wording.", "pgrep -af dsh")

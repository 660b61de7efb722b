"""Edits under a real daemon, with calls running."""

import signal
import time
from functools import partial

import pytest

from tests.support import ollama
from tests.support.bridge import eventually, route

RUNNING = "tokens=1 then=hang"


@pytest.fixture
def routes(endpoint):
    return {"p": route(endpoint.url, apiKeyEnv="P_KEY"), "q": route(endpoint.url, apiKeyEnv="Q_KEY")}


@pytest.fixture
def daemon(bridge, routes):
    return bridge.configure(routes).set_keys(P_KEY="first-key-of-p", Q_KEY="first-key-of-q").start()


def start_call(daemon, endpoint, provider):
    """Returns the response, and the endpoint's side of the call."""
    count = len(endpoint.requests)
    response = daemon.host.begin(RUNNING, provider)
    eventually(lambda: len(endpoint.requests) > count)
    return response, endpoint.requests[-1]


def instance(daemon):
    return daemon.host.catalog()["instanceId"]


def test_an_added_provider_is_served_and_disturbs_nothing(daemon, endpoint, routes):
    before = instance(daemon)
    _response, running = start_call(daemon, endpoint, "p")
    routes["p"]["models"].append({"id": "more"})
    daemon.configure(routes | {"new": route(endpoint.url)})
    eventually(lambda: "new/m" in daemon.model_ids(), seconds=2.5)
    assert "p/more" in daemon.model_ids()
    assert instance(daemon) == before
    assert not running.closed.is_set()


def test_sighup_applies_at_once_and_ends_only_the_changed_providers_calls(daemon, endpoint, routes):
    before = instance(daemon)
    (changed, _), (_response, other) = start_call(daemon, endpoint, "p"), start_call(daemon, endpoint, "q")
    routes["p"]["baseURL"] += "/moved"
    daemon.configure(routes).process.send_signal(signal.SIGHUP)
    eventually(lambda: instance(daemon) != before, seconds=1)
    assert daemon.host.finish(changed)["code"] == "NATIVE_PROVIDER_CHANGED"
    assert daemon.host.generate("tokens=1")["finish"] == "stop"
    assert endpoint.requests[-1].target == "/v1/moved/chat/completions"
    assert not other.closed.is_set()


def test_a_rotated_key(daemon, endpoint):
    (changed, _), (_response, other) = start_call(daemon, endpoint, "p"), start_call(daemon, endpoint, "q")
    daemon.set_keys(P_KEY="second-key-of-p", Q_KEY="first-key-of-q")
    daemon.host.generate("tokens=1")
    assert endpoint.requests[-1].headers["authorization"] == "Bearer second-key-of-p"
    assert daemon.host.finish(changed)["code"] == "NATIVE_PROVIDER_CHANGED"
    assert not other.closed.is_set()
    assert "key-of" not in daemon.log


def test_half_written_and_broken_files_cancel_nothing(daemon, endpoint, routes):
    before, keys = instance(daemon), daemon.keys_file.read_text()
    _response, running = start_call(daemon, endpoint, "p")
    daemon.config_file.write_text("")
    daemon.keys_file.write_text(keys[:10])
    time.sleep(0.7)
    daemon.host.generate("tokens=1")
    assert endpoint.requests[-1].headers["authorization"] == "Bearer first-key-of-p"

    daemon.keys_file.write_text(keys)
    daemon.config_file.write_text("model:\n\tproviders: {}\n")
    assert f"{daemon.config_file}:2: a tab" in eventually(lambda: daemon.services().get("settings")).detail
    assert daemon.client.health().ready

    daemon.configure(routes).process.send_signal(signal.SIGHUP)
    eventually(lambda: "settings" not in daemon.services())
    assert instance(daemon) == before
    assert not running.closed.is_set()


def test_disable_and_enable_work_live_and_across_restarts(daemon, endpoint, cli):
    response, _ = start_call(daemon, endpoint, "p")
    assert cli("disable").output == "Disabled.\n"
    assert daemon.host.refusal({}, "/catalog")[:2] == (503, "CORDIS_UNAVAILABLE")
    assert daemon.host.finish(response)["finish"] in ("error", "aborted")
    daemon.stop()
    assert not daemon.start().client.health().enabled
    assert cli("enable").output == "Enabled.\n"
    assert daemon.host.generate("tokens=1")["finish"] == "stop"


def test_a_pin_that_only_the_daemon_has(bridge, cli):
    bridge.env["LIBRE_CORDIS_ENABLED"] = "true"
    bridge.start()
    result = cli("disable")
    assert result.exit_code == 78
    assert "LIBRE_CORDIS_ENABLED in its environment" in result.stderr
    assert not (bridge.state / "disabled").exists()


def test_a_skipped_route_shows_at_start_up_and_in_health(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url), "q": route(endpoint.url, api="bedrock-converse-stream")}).start()
    assert bridge.model_ids() == ["p/m"]
    assert "through DSH" in bridge.services()["provider:q"].detail
    assert "through DSH" in bridge.log


def test_a_mistake_in_a_route_ends_no_call(daemon, endpoint, routes):
    _response, running = start_call(daemon, endpoint, "p")
    routes["p"]["displayname"] = "P"
    daemon.configure(routes).process.send_signal(signal.SIGHUP)
    assert "did you mean `displayName`" in eventually(lambda: daemon.services().get("settings")).detail
    assert daemon.host.generate("tokens=1")["finish"] == "stop"
    assert not running.closed.is_set()


def test_the_switch_works_while_the_config_file_is_broken(daemon, cli):
    daemon.config_file.write_text("model:\n\tproviders: {}\n")
    for command, enabled in (("disable", False), ("enable", True)):
        result = cli(command)
        assert (result.exit_code, "a tab" in result.stderr, daemon.client.health().enabled) == (0, True, enabled)


def test_a_pin_in_the_last_good_config_file(bridge, cli):
    bridge.configure(features={"enabled": True}).start().config_file.write_text("\t:")
    assert "did not follow" in cli("disable").stderr
    assert not (bridge.state / "disabled").exists()


def test_the_ollama_starter_serves_the_name_in_the_manual(bridge, endpoint, cli):
    endpoint.respond = partial(ollama.respond, models={"llama3.2:latest": ollama.MODELS["llama3.2:latest"]})
    cli("init", "ollama")
    bridge.config_file.write_text(bridge.config_file.read_text().replace("http://127.0.0.1:11434/v1", endpoint.url))
    bridge.start()
    eventually(lambda: bridge.model_ids() == ["ollama/llama3.2", "ollama/llama3.2:latest"])
    assert [bridge.run("ask", *named, "Hello").stdout for named in ([], ["-m", "ollama/llama3.2"])] == ["Hi\n"] * 2


def test_health_shows_a_key_that_was_just_saved(bridge, endpoint):
    bridge.configure({"p": route(endpoint.url, apiKeyEnv="K")}).start()
    assert not bridge.client.health().ready
    assert bridge.set_keys(K="key").client.health().ready

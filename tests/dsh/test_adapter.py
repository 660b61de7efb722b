"""The `dsh-native` route, in real Cordis hosts."""

import json
import signal
import subprocess

import pytest

from tests.support.bridge import ROOT, eventually, route
from tests.support.dsh import ADAPTER_PLUGIN, NODE, ODD_PROVIDERS, PROVIDER_PLUGIN, DrivenHost
from tests.support.host import message


def headless(dsh, task, model):
    config = {"socketPath": dsh.bridge.socket}
    adapter = {"insert": [{"id": "dsh-native", "name": "@provider-bridge/dsh-bundle/adapter", "config": config}]}
    default = {"id": "agent-default-model", "config": {"provider": "dsh-native", "model": model}}
    return dsh.add_bundle("headless").run("--profile", "headless", *dsh.patch(adapter, default), task)


def test_a_headless_agent_runs_a_tool_and_retries(served, dsh, endpoint):
    async def respond(exchange):
        last = exchange.json["messages"][-1]
        if "tools" not in exchange.json:
            await exchange.say("A title")
        elif last["role"] != "tool":
            await exchange.call_tool("read", {"file_path": str(served.home / "note.txt")})
        elif not failed_once:
            failed_once.append(True)
            await exchange.reply(503, {})
        else:
            await exchange.say(f"It says: {last['content']}")

    failed_once = []
    endpoint.respond = respond
    (served.home / "note.txt").write_text("shelf three")
    assert "shelf three" in headless(dsh, "Read the note.", "native:p:m")
    assert failed_once
    assert "DSH attached" in served.log  # one profile held both plugins, and neither kept it from exiting


def test_a_bare_cordis_host_runs_a_tool(served, dsh):
    command = [NODE, ROOT / "tests/node/dsh/bare-host.mjs", ADAPTER_PLUGIN.as_uri(), served.socket, "native:p:m"]
    options = {"env": dsh.env, "cwd": served.home, "text": True, "timeout": 60}
    assert subprocess.check_output([*command, "tool=find_bin"], **options) == "The tool said: bin 7 is on shelf 3\n"


def test_it_registers_while_the_daemon_is_down_and_follows_changes(bridge, endpoint):
    with DrivenHost(bridge, ADAPTER_PLUGIN) as host:
        assert host.ask("models") == []
        assert host.generate("Hello")["code"] == "TRANSPORT"

        model = {"id": "org/m:7b", "contextWindow": 4096, "reasoningEfforts": {"off": None, "high": "high"}}
        untagged = {"id": "other"}  # or the route would look like Ollama's, and change once that is ruled out
        bridge.configure({"p": route(endpoint.url, models=[model, untagged])}).start()
        eventually(lambda: host.ask("updates") == 1)
        listed, _ = host.ask("models")
        assert listed["id"] == "native:p:org%2Fm%3A7b"
        details = host.ask("resolve", model=listed["id"])
        assert details["context"] == {"contextWindow": 4096}
        assert [effort["id"] for effort in details["reasoning"]["efforts"]] == ["off", "high"]
        assert host.generate("tokens=2", listed["id"], reasoningEffort="high")["text"] == " word word"

        bridge.kill()
        eventually(lambda: host.ask("models") == [])
        assert host.generate("Hello", listed["id"], reasoningEffort="high")["code"] == "TRANSPORT"  # so DSH retries

        bridge.start().configure({"p": route(endpoint.url)}).process.send_signal(signal.SIGHUP)
        eventually(lambda: [model["id"] for model in host.ask("models")] == ["native:p:m"])


def test_failures_refusals_and_cancellation(served, endpoint):
    with DrivenHost(served, ADAPTER_PLUGIN) as host:
        assert host.generate("case=context-overflow-llama-cpp")["code"] == "CONTEXT_WINDOW_EXCEEDED"
        assert host.generate("case=rate-limit-with-retry-after")["retryAfterMs"] == 2000
        assert host.generate("Hello", "native:p:absent")["code"] == "UNKNOWN_MODEL"
        assert host.generate("Hello", "m")["code"] == "UNKNOWN_MODEL"
        assert host.generate("", messages=[message("", content="text")])["code"] == "INVALID_REQUEST"
        image = host.generate("", messages=[message("", content=[{"type": "image", "attachment": {}}])])
        assert (image["code"], "image" in image["failure"]["message"]) == ("UNSUPPORTED_CONTENT", True)
        assert host.generate("tokens=1 then=hang", abortAfter=2)["finish"] == "aborted"
        assert endpoint.requests[-1].closed.wait(5)


@pytest.mark.parametrize("install", ["dsh", "next-llm"])
def test_both_plugins_in_one_host_carry_an_agents_messages_there_and_back(bridge, install):
    bridge.start()
    with DrivenHost(bridge, PROVIDER_PLUGIN, ADAPTER_PLUGIN, ODD_PROVIDERS, install=install) as host:
        eventually(lambda: len(host.ask("models")) == 2)
        assert bridge.model_ids() == ["scripted/m", "flaky/m"]  # and never dsh-native's own

        model = "native:scripted:m"
        replay_state = host.generate("{}", model)["replayState"]
        result = {"type": "tool-result", "toolCallId": "c", "content": [{"type": "text", "text": "Shelf 3"}]}
        answered = {"kind": "model", "provider": "dsh-native", "model": model, "replayState": replay_state}
        messages = [
            message("Rules", source={"kind": "agent-instructions", "form": "instructions"}),
            message("State", source={"kind": "plugin", "plugin": "clock", "form": "snapshot", "sections": []}),
            message("Earlier", "assistant", source=answered),
            message("", content=[result, {"type": "text", "text": "Note"}], source={"kind": "tool", "callId": "c"}),
            message("{}", source={"kind": "user", "rpcId": "r"}),
        ]
        seen = json.loads(host.generate("", model, messages=messages, sessionId="s", purpose="compaction")["text"])

        assert seen.keys() == {"provider", "model", "messages", "purpose"}
        assert [(entry["source"], entry["content"][0].get("text")) for entry in seen["messages"]] == [
            ({"kind": "plugin", "plugin": "agent-instructions"}, "Rules"),
            ({"kind": "plugin", "plugin": "clock"}, "State"),
            (
                {"kind": "model", "provider": "scripted", "model": "m", "replayState": {"response": {"id": "r1"}}},
                "Earlier",
            ),
            ({"kind": "tool", "callId": "c"}, None),
            ({"kind": "plugin", "plugin": "tool"}, "Note"),
            ({"kind": "user"}, "{}"),
        ]
        assert host.process.communicate(timeout=10) == ("", "")  # it exits by itself once its input ends

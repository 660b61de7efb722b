"""Both plugins against a stand-in with the shapes of DSH 0.1.7."""

import json

import pytest

from tests.support.bridge import ROOT, eventually
from tests.support.dsh import ADAPTER_PLUGIN, DEEPSEEK, FOREIGN_HISTORY, PROVIDER_PLUGIN, SHOW_BUILTIN_ID, DrivenHost

STAND_IN = ROOT / "tests/node/dsh-0.1.7.mjs"


@pytest.fixture
def host(bridge):
    bridge.start(prelude=SHOW_BUILTIN_ID)
    with DrivenHost(bridge, STAND_IN, PROVIDER_PLUGIN, ADAPTER_PLUGIN) as host:
        eventually(lambda: len(host.ask("models")) == 3)
        yield host


def text(content):
    return [{"type": "text", "text": content}]


def configure(host, provider, environment=None, **settings):
    change = {"provider": provider, "settings": settings, "environment": environment}
    host.ask("emit", event="test/configure", value=change)


def test_dsh_gets_the_new_message_shapes(bridge, host):
    seen = json.loads(bridge.host.generate("", DEEPSEEK, messages=FOREIGN_HISTORY)["text"])
    assert seen["system"] == "Be brief."
    assert [(message["role"], message["source"]["kind"]) for message in seen["messages"]] == [
        ("user", "user"),
        ("assistant", "model"),
        ("tool", "tool"),
        ("tool", "tool"),
        ("user", "user"),  # a system message here would replace the prompt
        ("user", "user"),
    ]
    assert [(result["toolCallId"], result["content"]) for result in seen["messages"][2:4]] == [
        ("call_1", text("Shelf 1")),
        ("call_2", text("Shelf 2")),
    ]


def test_an_agents_new_message_shapes_make_the_round_trip(host):
    call = {"type": "tool-call", "id": "c", "name": "find_bin", "arguments": "{}"}
    source = {"kind": "tool", "callId": "c"}
    result = {"id": "4", "role": "tool", "source": source, "toolCallId": "c", "content": text("No"), "isError": True}
    added = [{"type": "tool-addition", "toolName": "find_bin"}]
    messages = [
        {"id": "1", "role": "system", "source": {"kind": "system-prompt"}, "content": text("Be brief.")},
        {"role": "user", "content": text("Find it.")},
        {"id": "2", "role": "developer", "source": {"kind": "tools"}, "content": added},
        {"id": "3", "role": "assistant", "source": {"kind": "model", "provider": "p", "model": "m"}, "content": [call]},
        result,
        {"id": "5", "role": "system", "source": {"kind": "system-prompt"}, "content": []},
    ]
    seen = json.loads(host.generate("", "native:openai:m", messages=messages)["text"])
    assert seen["system"] == "Be brief."
    assert seen["messages"][0]["content"] == text("Find it.")
    assert seen["messages"][1:] == [messages[3], result]


def test_only_a_change_of_connection_starts_a_generation(bridge, host):
    first = bridge.host.catalog()["instanceId"]
    configure(host, "openai", displayName="Renamed")
    assert bridge.host.generate("Hello", "openai", instanceId=first)["finish"] == "stop"
    assert bridge.host.catalog()["instanceId"] == first
    configure(host, "openai", apiKeyEnv="OTHER_KEY")
    eventually(lambda: bridge.host.catalog()["instanceId"] != first)


def test_a_provider_is_built_in_only_on_its_vendors_endpoint(bridge, host):
    def builtin_ids():
        return {service.detail for name, service in bridge.services().items() if name.startswith("provider:")} - {None}

    elsewhere = "http://127.0.0.1:9/v1"
    assert builtin_ids() == {"openai", DEEPSEEK}
    configure(host, "gateway")  # not one of DSH's, even with no base URL
    configure(host, "openai", baseURL=elsewhere)
    eventually(lambda: builtin_ids() == {DEEPSEEK})
    configure(host, DEEPSEEK, {"DEEPSEEK_BASE_URL": elsewhere})
    eventually(lambda: not builtin_ids())
    configure(host, DEEPSEEK, baseURL="https://api.deepseek.com/v1")  # the stand-in calls nothing
    eventually(lambda: builtin_ids() == {DEEPSEEK})
    configure(host, DEEPSEEK, baseURL="https://api.deepseek.com.example/v1")
    eventually(lambda: not builtin_ids())

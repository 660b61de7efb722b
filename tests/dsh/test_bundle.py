import json
import subprocess

import pytest
import yaml

from provider_bridge import __version__, tool_result, user
from provider_bridge.service.bundle import PACKAGE
from tests.support.bridge import ROOT, commit_all, commit_copy_of_checkout, eventually
from tests.support.dsh import DEEPSEEK, FLASH, NODE
from tests.support.host import message

TOOLS = [{"name": "find_bin", "description": "Finds a bin.", "parameters": {"type": "object"}}]


def check_turns_through_http_and_frames(bridge, provider, model):
    assert bridge.host.generate("tokens=3", provider, model)["text"] == " word" * 3
    [call] = bridge.host.generate("tool=find_bin", provider, model, tools=TOOLS)["toolCalls"]
    result = {"type": "tool-result", "toolCallId": call["id"], "content": [{"type": "text", "text": "Shelf 3"}]}
    messages = [
        message("tool=find_bin"),
        message("", "assistant", content=[call]),
        message("", content=[result], source={"kind": "tool", "callId": call["id"]}),
    ]
    assert bridge.host.generate("", provider, model, messages=messages, tools=TOOLS)["text"] == "The tool said: Shelf 3"

    model, history = f"{provider}/{model}", [user("tool=find_bin")]
    assert bridge.client.complete("tokens=3", model=model).text == " word" * 3
    reply = bridge.client.complete(history, model=model, tools=TOOLS)
    history += [reply.message, tool_result(reply.tool_calls[0], "Shelf 4")]
    assert bridge.client.complete(history, model=model, tools=TOOLS).text == "The tool said: Shelf 4"


@pytest.mark.parametrize("origin", ["generated", "git"])
def test_add_use_update_and_remove(bridge, dsh, origin):
    def boot():
        dsh.start()
        eventually(lambda: len(bridge.model_ids()) == 4, 30)

    if origin == "git":
        repository = commit_copy_of_checkout(bridge.home / "repository")
        folder = repository / "bundle_template"
        dsh.run("plugin", "--profile", "web", "add", f"git+file://{repository}#path:/bundle_template")
    else:
        folder = dsh.add_bundle().home / "bundle"
    bridge.start()
    boot()
    check_turns_through_http_and_frames(bridge, DEEPSEEK, FLASH)
    check_turns_through_http_and_frames(bridge, "a", "m")

    dsh.kill()
    eventually(lambda: not bridge.model_ids())
    manifest = folder / "package.json"
    manifest.write_text(manifest.read_text().replace(__version__, "9.9.9"))
    if origin == "git":
        commit_all(repository)
    dsh.run("plugin", "--profile", "web", "update", PACKAGE)
    boot()
    assert bridge.services()["dsh"].version == "9.9.9"

    assert PACKAGE in dsh.run("--profile", "web", "--dump-config")
    dsh.run("plugin", "--profile", "web", "remove", PACKAGE)
    assert PACKAGE not in dsh.run("--profile", "web", "--dump-config")


def test_an_awkward_socket_path_stays_text(bridge, dsh):
    bridge.socket = bridge.client.socket_path = f'{bridge.home}/it\'s "a" !!js ${{x}} #: é📦\\/llm.sock'
    bridge.start("--socket", bridge.socket)
    dsh.add_bundle().start()
    eventually(bridge.model_ids, 30)
    [patch] = yaml.safe_load((dsh.home / "bundle/cordis.patch.yml").read_text())
    assert patch["insert"][0]["config"] == {"socketPath": bridge.socket}


def test_a_bundle_is_complete_and_needs_nothing(bridge):
    assert bridge.run("bundle", "out", bridge.socket).returncode == 0
    assert {"LICENSE", "README.md", "provider.js", "adapter.js"} <= {file.name for file in bridge.home.glob("out/*")}
    manifest = json.loads((bridge.home / "out/package.json").read_text())
    assert (manifest["name"], manifest["version"]) == (PACKAGE, __version__)
    assert not {"dependencies", "peerDependencies", "scripts"} & manifest.keys()


def test_refusals_leave_nothing_behind(bridge):
    (bridge.home / "taken").mkdir()
    for arguments, cause in [(["taken", bridge.socket], "already exists"), (["out", "relative.sock"], "absolute")]:
        done = bridge.run("bundle", *arguments)
        assert (done.returncode != 0, cause in done.stderr) == (True, True)
    assert [path.name for path in bridge.home.rglob("*")] == ["taken"]


@pytest.mark.parametrize("module", ["frames", "failure", "response"])
def test_javascript_units(module):
    done = subprocess.run([NODE, ROOT / f"tests/node/{module}.test.mjs"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

"""The Node SDKs, in front of a real model."""

import json
import shutil

import pytest

from acceptance import installing
from tests.support.bridge import COMMAND, route
from tests.support.dsh import NODE

SDKS = {
    "openai": (installing.node_modules, ["chat", "responses"]),
    "anthropic": (installing.node_modules, ["messages"]),
    "vercel": (installing.vercel_sdk, ["chat", "responses", "messages"]),
}


@pytest.mark.parametrize("way", ["socket", "run"])
@pytest.mark.parametrize("sdk", SDKS)
def test_a_whole_and_a_streamed_call(bridge, llama_cpp, offline, sdk, way):
    install, apis = SDKS[sdk]
    (offline.cwd / "node_modules").symlink_to(install())
    script = shutil.copy(installing.HERE / "node_sdks.mjs", offline.cwd)
    bridge.configure({"p": route(llama_cpp, models=[{"id": "smol"}])}).start()
    command = [NODE, script, sdk, "p/smol", "What is the capital of France?"]
    done = offline(*command, bridge.socket) if way == "socket" else offline(*COMMAND, "run", "--", *command)
    assert done.returncode == 0, done.stderr
    found = {api: ["Paris" in text for text in texts] for api, texts in json.loads(done.stdout).items()}
    assert found == {api: [True, True] for api in apis}

"""The Node SDKs, in front of a real model."""

import json
import shutil

import pytest

from acceptance import installing
from tests.support.bridge import COMMAND
from tests.support.dsh import NODE

SDKS = {
    "openai": (installing.node_modules, ["chat", "responses"]),
    "anthropic": (installing.node_modules, ["messages"]),
    "vercel": (installing.vercel_sdk, ["chat", "responses", "messages"]),
}


@pytest.mark.parametrize("smol", ["openai-completions", "dsh"], indirect=True)
@pytest.mark.parametrize("way", ["socket", "run"])
@pytest.mark.parametrize("sdk", SDKS)
def test_a_whole_and_a_streamed_call(smol, offline, sdk, way):
    install, apis = SDKS[sdk]
    (offline.cwd / "node_modules").symlink_to(install())
    script = shutil.copy(installing.HERE / "node_sdks.mjs", offline.cwd)
    command = [NODE, script, sdk, "p/smol", "What is the capital of France?"]
    done = offline(*command, smol.socket) if way == "socket" else offline(*COMMAND, "run", "--", *command)
    assert done.returncode == 0, done.stderr
    found = {api: ["Paris" in text for text in texts] for api, texts in json.loads(done.stdout).items()}
    assert found == {api: [True, True] for api in apis}

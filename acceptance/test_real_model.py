"""A real language model, behind each API that llama.cpp serves."""

import json
import subprocess

import pytest

from tests.support.bridge import eventually, route
from tests.support.host import read_reply, request

QUESTION = "What is the capital of France?"


@pytest.mark.parametrize("api", ["openai-completions", "openai-responses", "anthropic-messages"])
def test_ask_and_curl_stream_an_answer_from_llama_cpp(bridge, llama_cpp, api):
    bridge.configure({"p": route(llama_cpp, api=api, discover=True, models=[])}).start()
    eventually(bridge.model_ids, 60)
    assert "Paris" in bridge.run("ask", "--max-tokens", 30, QUESTION).stdout

    curl = ["curl", "-sSN", "--unix-socket", bridge.socket, "-H", "content-type: application/json"]
    body = json.dumps(request(QUESTION, model="smol", maxTokens=30))
    lines = subprocess.check_output([*curl, "-d", body, "http://localhost/generate"])
    reply = read_reply(lines)
    assert ("Paris" in reply["text"], reply["finish"]) == (True, "stop")
    assert reply["usage"]["outputTokens"] > 1
    assert lines.count(b"text-delta") > 1

    assert bridge.host.generate("word " * 3000, model="smol")["code"] == "CONTEXT_WINDOW_EXCEEDED"
    assert bridge.host.generate(QUESTION, model="smol", maxTokens=2)["finish"] == "max-tokens"

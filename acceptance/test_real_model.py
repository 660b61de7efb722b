"""A real language model, behind llama.cpp and behind Ollama."""

import json
import subprocess

from tests.support.bridge import eventually, route
from tests.support.host import read_reply, request

QUESTION = "What is the capital of France?"


def test_ask_and_curl_stream_an_answer_from_llama_cpp(bridge, llama_cpp):
    bridge.configure({"p": route(llama_cpp, discover=True, models=[])}).start()
    eventually(bridge.model_ids, 60)
    assert "Paris" in bridge.run("ask", "--max-tokens", 30, QUESTION).stdout

    curl = ["curl", "-sSN", "--unix-socket", bridge.socket, "-H", "content-type: application/json"]
    body = json.dumps(request(QUESTION, model="smol", maxTokens=30))
    lines = subprocess.check_output([*curl, "-d", body, "http://localhost/generate"])
    assert "Paris" in read_reply(lines)["text"]
    assert lines.count(b"text-delta") > 1

    assert bridge.host.generate("word " * 3000, model="smol")["code"] == "CONTEXT_WINDOW_EXCEEDED"


def test_ask_gets_an_answer_from_ollama(bridge, ollama):
    bridge.configure({"p": route(f"{ollama}/v1", discover=True, models=[])}).start()
    eventually(bridge.model_ids, 60)
    assert "Paris" in bridge.run("ask", "--max-tokens", 30, QUESTION).stdout

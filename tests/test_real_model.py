"""Opt-in: set LLAMA_SERVER to llama.cpp's server and LLAMA_MODEL to a GGUF chat model. See docs/development.md."""

import json
import os
import socket
import subprocess

import pytest

from tests.support.bridge import eventually, route
from tests.support.host import read_reply, request

QUESTION = "What is the capital of France?"


@pytest.mark.skipif("LLAMA_MODEL" not in os.environ, reason="needs LLAMA_SERVER and LLAMA_MODEL")
def test_ask_and_curl_stream_an_answer_from_llama_cpp(bridge):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [os.environ["LLAMA_SERVER"], "-m", os.environ["LLAMA_MODEL"], "--alias", "m", "--host", "127.0.0.1"]
    command += ["--port", str(port), "-c", "2048", "-t", "1", "-np", "1", "--temp", "0", "--offline", "--no-ui"]
    with subprocess.Popen(command) as server:
        try:
            bridge.configure({"p": route(f"http://127.0.0.1:{port}/v1", discover=True, models=[])}).start()
            eventually(bridge.model_ids, 60)
            assert "Paris" in bridge.run("ask", "--max-tokens", 30, QUESTION).stdout

            curl = ["curl", "-sSN", "--unix-socket", bridge.socket, "-H", "content-type: application/json"]
            body = json.dumps(request(QUESTION, maxTokens=30))
            lines = subprocess.check_output([*curl, "-d", body, "http://localhost/generate"])
            assert "Paris" in read_reply(lines)["text"]
            assert lines.count(b"text-delta") > 1

            assert bridge.host.generate("word " * 3000)["code"] == "CONTEXT_WINDOW_EXCEEDED"
        finally:
            server.kill()

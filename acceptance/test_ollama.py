"""Real Ollama, with a context of 512 tokens, as `api: ollama` and as the manual's older example has it."""

import json

import openai
import pytest

from tests.settings.samples import OLLAMA
from tests.support.bridge import route
from tests.support.sdks import openai_client

LONG = "word " * 600 + "What is the capital of France?"
SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}, "is_capital": {"type": "boolean"}},
    "required": ["city", "is_capital"],
    "additionalProperties": False,
}


@pytest.fixture(params=["ollama", "openai-completions"])
def daemon(request, bridge, ollama):
    if request.param == "ollama":
        bridge.configure({"ollama": route(ollama, api="ollama", models=[{"id": "smol"}])})
    else:
        example = OLLAMA.replace("http://127.0.0.1:11434", ollama).replace("llama3.2", "smol")
        bridge.set_keys(OLLAMA_API_KEY="ollama").config_file.write_text(example)
    return bridge.start()


def chat(daemon, content, **fields):
    messages = [{"role": "user", "content": content}]
    return openai_client(daemon).chat.completions.create(model="ollama/smol", messages=messages, **fields)


def test_a_prompt_that_is_too_long_is_refused(daemon):
    with pytest.raises(openai.BadRequestError) as refusal:
        chat(daemon, LONG)
    assert refusal.value.code == "context_length_exceeded"
    asked = daemon.run("ask", LONG)
    assert (asked.returncode, asked.stdout) == (1, "")
    assert "CONTEXT_WINDOW_EXCEEDED" in asked.stderr
    assert "`contextWindow`" in asked.stderr
    assert [model.context_window for model in daemon.client.catalog().models] == [512]


def test_the_answer_fits_a_schema(daemon):
    (daemon.home / "schema.json").write_text(json.dumps(SCHEMA))
    asked = daemon.run("ask", "--schema", "schema.json", "--max-tokens", 80, "What is the capital of France?")
    answer = json.loads(asked.stdout)
    assert (answer.keys(), type(answer["is_capital"])) == ({"city", "is_capital"}, bool)
    assert answer["city"] in ("Paris", "Rome")


def test_an_image_that_the_model_cannot_see_is_refused(daemon):
    with pytest.raises(openai.BadRequestError, match="cannot take"):
        chat(daemon, [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])


def test_a_reply_that_fills_the_context_is_cut_off(bridge, ollama):
    bridge.configure({"ollama": route(ollama, api="ollama", models=[{"id": "smol"}])}).start()
    endless = {"type": "array", "items": {"type": "integer"}, "minItems": 200}
    wanted = {"type": "json_schema", "json_schema": {"name": "numbers", "schema": endless}}
    answer = chat(bridge, "word " * 480, response_format=wanted)
    assert answer.choices[0].finish_reason == "length"
    assert 500 < answer.usage.total_tokens < 520


def test_context_window_raises_the_context(bridge, ollama):
    bridge.configure({"ollama": route(ollama, api="ollama", models=[{"id": "smol", "contextWindow": 1024}])}).start()
    assert chat(bridge, LONG, max_tokens=1, response_format={"type": "json_object"}).usage.prompt_tokens > 600


def test_add_finds_its_models(bridge, ollama):
    added = bridge.run("add", "ollama", "--url", ollama)
    assert "ollama/smol:latest" in added.stdout, added.stderr
    assert "Paris" in bridge.start().run("ask", "-m", "ollama/smol", "--max-tokens", 30, "France's capital?").stdout
    findings = json.loads(bridge.run("doctor", "--json").stdout)["findings"]
    assert [finding["status"] for finding in findings if finding["check"] == "provider:ollama"] == ["ok"]

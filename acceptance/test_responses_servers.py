"""The Responses API of real llama.cpp and Ollama, whose streams and parsers are not OpenAI's."""

import pytest

from tests.support.bridge import route
from tests.support.dsh import FOREIGN_HISTORY
from tests.support.host import message


@pytest.fixture(params=["llama_cpp", "ollama"])
def generate(request, bridge):
    url = request.getfixturevalue(request.param).removesuffix("/v1")
    bridge.configure({"p": route(f"{url}/v1", api="openai-responses", models=[{"id": "smol"}])}).start()
    return lambda text, **fields: bridge.host.generate(text, model="smol", **fields)


def test_an_answer_a_limit_and_a_history(generate):
    assert "Paris" in generate("What is the capital of France?", maxTokens=30)["text"]

    cut_off = generate("Tell me a long story.", maxTokens=4)
    assert (cut_off["finish"], cut_off["usage"]["outputTokens"]) == ("max-tokens", 4)

    reply = generate("", messages=[*FOREIGN_HISTORY, message("Thanks.")], maxTokens=4)
    assert (reply["code"], bool(reply["text"])) == (None, True)

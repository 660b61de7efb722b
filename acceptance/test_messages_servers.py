"""The Messages API of real llama.cpp and Ollama, whose streams and parsers are not Anthropic's."""

import anthropic
import pytest

from tests.support.bridge import route
from tests.support.dsh import FOREIGN_HISTORY
from tests.support.host import message
from tests.support.sdks import anthropic_client

QUESTION = "What is the capital of France?"


@pytest.fixture(params=["llama_cpp", "ollama"])
def server(request, bridge):
    url = request.getfixturevalue(request.param)
    bridge.configure({"p": route(url, api="anthropic-messages", models=[{"id": "smol"}])}).start()
    return request.param


def test_a_translated_answer_a_limit_and_a_history(bridge, server):
    assert "Paris" in bridge.host.generate(QUESTION, model="smol", maxTokens=30)["text"]
    reply = bridge.host.generate("", model="smol", messages=[*FOREIGN_HISTORY, message("Tell a story.")], maxTokens=4)
    assert (reply["finish"], reply["usage"]["outputTokens"]) == ("max-tokens", 4)


def test_a_relayed_answer_and_a_count(bridge, server):
    api, fields = (
        anthropic_client(bridge).messages,
        {"model": "p/smol", "messages": [{"role": "user", "content": QUESTION}]},
    )
    with api.stream(max_tokens=30, **fields) as stream:
        assert "Paris" in stream.get_final_text()
    if server == "llama_cpp":
        assert api.count_tokens(**fields).input_tokens > 7
    else:
        with pytest.raises(anthropic.NotFoundError):
            api.count_tokens(**fields)

from provider_bridge.protocol.limits import MIB
from tests.apis.test_responses import TOOLS, events_of, post

ROUTES = {"chat": {}}


def test_a_response_repeats_its_settings_unless_they_are_huge(daemon):
    reply = post(daemon, "chat/m", instructions="x" * MIB, tools=TOOLS, temperature=0.5, stream=True)
    assert len(reply.content) < MIB
    response = events_of(reply.text)[-1]["response"]
    assert (response["instructions"], response["tools"][0]["name"], response["temperature"]) == (None, "find_bin", 0.5)

import pytest
import trio

from provider_bridge import CallFailed, Client, DaemonUnavailable, Refused, tool_result, user

TOOL = {"name": "find_bin", "description": "Finds a bin.", "parameters": {"type": "object"}}


async def test_catalog_health_and_a_stream(served):
    client = Client(served.socket)
    [model] = (await client.catalog()).models
    assert (await client.health()).ready
    async with client.stream("tokens=3 pace=20 word=a", model=model) as stream:
        assert "".join([text async for text in stream.text()]) == " a a a"
        reply = await stream.reply()
    assert (reply.text, reply.finish, reply.usage.output_tokens) == (" a a a", "stop", 3)


async def test_a_tool_round(served):
    client, history = Client(served.socket), [user("tool=find_bin")]
    reply = await client.complete(history, model="p/m", tools=[TOOL])
    [call] = reply.tool_calls
    assert (reply.finish, call.name, call.arguments) == ("tool-calls", "find_bin", '{"bin": 7}')
    history += [reply.message, tool_result(call, "Shelf 3")]
    assert (await client.complete(history, model="p/m", tools=[TOOL])).text == "The tool said: Shelf 3"


async def test_tasks_share_a_client(served):
    client, replies = Client(served.socket), {}

    async def call(word):
        replies[word] = (await client.complete(f"tokens=5 pace=1 word={word}", model="p/m")).text

    async with trio.open_nursery() as nursery:
        for number in range(100):
            nursery.start_soon(call, f"w{number}")
    assert replies == {f"w{number}": f" w{number}" * 5 for number in range(100)}


async def test_leaving_the_block_cancels(served, endpoint):
    async with Client(served.socket).stream("tokens=1 then=hang", model="p/m") as stream:
        assert await anext(stream.text()) == " word"
    assert endpoint.requests[0].closed.wait(5)


async def test_errors_are_typed_and_carry_the_code(served):
    client = Client(served.socket)
    with pytest.raises(Refused) as refused:
        await client.complete("Hello", model="p/absent")
    assert (refused.value.status, refused.value.code) == (422, "UNKNOWN_MODEL")
    with pytest.raises(CallFailed) as failed:
        await client.complete("case=rate-limit-with-retry-after", model="p/m")
    assert (failed.value.code, failed.value.failure.provider_retry_after_ms) == ("RATE_LIMIT", 2000)
    async with client.stream("tokens=1 then=hang", model="p/m") as stream:
        served.kill()
        with pytest.raises(DaemonUnavailable):
            await stream.reply()


def test_the_blocking_form(served, monkeypatch):
    reply = served.client.complete("case=reasoning-field-spelling", model="p/m")
    assert (reply.reasoning, reply.text, reply.usage) == ("Add them.", "Five.", None)
    cut_off = served.client.complete("case=finish-length-inside-tool-call", model="p/m")
    assert (cut_off.finish, cut_off.text, cut_off.tool_calls) == ("max-tokens", "Saving.", [])
    with pytest.raises(Refused, match="provider/model"):
        served.client.complete("Hello", model="m")
    with pytest.raises(Refused, match="32 MiB"):
        served.client.complete("x" * (32 << 20), model="p/m")
    monkeypatch.setenv("LIBRE_DSH_PROVIDER_SOCKET", served.socket)
    assert type(served.client)().health().ready

import pytest
import trio

from provider_bridge.protocol import limits
from provider_bridge.protocol.chunks import Usage
from provider_bridge.settings.schema import Settings

WORDS = [f"{number} " for number in range(1500)]


@pytest.mark.parametrize(
    ("usage", "sent"),
    [(Usage(3, 4), {"inputTokens": 3, "outputTokens": 4}), (Usage(None, 4), None), (Usage(3, None), None)],
)
async def test_usage_is_sent_only_with_both_counts(harness, autojump_clock, usage, sent):
    caller = await harness.call()
    await harness.provider.streams[0].finish(usage)
    assert (await caller.reply())["usage"] == sent


async def test_silence_is_a_timeout_and_slowness_is_not(harness, autojump_clock):
    caller = await harness.call()
    [upstream] = harness.provider.streams
    for _ in range(3):
        await trio.sleep(299)
        await upstream.say("a")
    reply = await caller.reply()
    assert (reply["text"], reply["code"], trio.current_time()) == ("aaa", "TIMEOUT", 3 * 299 + 300)


async def test_time_that_the_daemon_was_suspended_is_not_the_providers_silence(harness, autojump_clock):
    caller = await harness.call()
    autojump_clock.jump(305)
    await trio.sleep(0.001)
    await harness.provider.streams[0].finish()
    assert (await caller.reply())["finish"] == "stop"


async def test_the_time_limit_covers_waiting_and_streaming(harness, autojump_clock):
    harness.settings.current = Settings(request_timeout=100)
    running = await harness.call()
    await harness.provider.streams[0].say("a")
    harness.settings.current = Settings(request_timeout=10)
    waiting = await harness.call()
    reply = await running.reply()
    assert (reply["text"], reply["code"], trio.current_time()) == ("a", "TIMEOUT", 100)
    assert (waiting.refusal.status, len(harness.provider.streams)) == (504, 1)


async def test_a_reader_that_pauses_holds_up_neither_the_provider_nor_its_slot(harness, autojump_clock):
    slow, _ = await harness.call(), await harness.call()
    upstream = harness.provider.streams[0]
    await upstream.say(*WORDS)
    assert not upstream.is_paused
    assert harness.broker.memory.backlog < 2 * len("".join(WORDS))
    await upstream.finish(Usage(1, 1500))
    assert (upstream.is_closed, len(harness.provider.streams), slow.is_served) == (True, 2, False)

    await trio.sleep(1000)
    reply = await slow.reply()
    assert (reply["text"], reply["finish"], harness.broker.memory.backlog) == ("".join(WORDS), "stop", 0)


async def test_a_reader_that_takes_a_third_of_a_second_a_token_gets_every_word(harness, autojump_clock):
    caller = await harness.call()
    await harness.provider.streams[0].say(*WORDS)
    await harness.provider.streams[0].finish()
    while await caller.read(45):
        await trio.sleep(0.35)
    assert (await caller.reply())["text"] == "".join(WORDS)


@pytest.mark.parametrize("limit", ["BACKLOG_BYTES", "ALL_BACKLOG_BYTES"])
async def test_past_a_backlog_limit_the_provider_waits_and_a_stalled_reader_is_told_why(
    harness, autojump_clock, monkeypatch, limit
):
    monkeypatch.setattr(limits, limit, 1000)
    caller = await harness.call()
    [upstream] = harness.provider.streams
    await upstream.say(*WORDS)
    await trio.sleep(59)
    assert (upstream.is_paused, upstream.is_closed) == (True, False)
    await trio.sleep(500)
    assert upstream.is_closed
    reply = await caller.reply()
    assert reply["code"] == "READER_STALLED"
    assert "".join(WORDS).startswith(reply["text"])


async def test_past_a_backlog_limit_a_reader_that_moves_loses_nothing(harness, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "BACKLOG_BYTES", 1000)
    caller = await harness.call()
    [upstream] = harness.provider.streams
    await upstream.say(*WORDS)
    while upstream.is_paused:
        await caller.read(1000)
        await trio.sleep(10)
    await upstream.finish()
    assert (await caller.reply())["text"] == "".join(WORDS)


async def test_a_reader_is_dropped_at_the_calls_time_limit(harness, autojump_clock, capfd):
    caller = await harness.call()
    await harness.provider.streams[0].say(*WORDS)
    await harness.provider.streams[0].finish()
    await trio.sleep(3599)
    assert not caller.is_served
    await trio.sleep(2)
    assert caller.is_served
    assert "had not read its reply by the call's time limit" in capfd.readouterr().err

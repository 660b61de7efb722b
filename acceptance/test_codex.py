"""Real Codex under `provider-bridge run`, with a scripted provider behind each kind of route."""

import time
from functools import partial

import pytest

from tests.support import responses
from tests.support.bridge import COMMAND, eventually, route
from tests.support.dsh import DEEPSEEK, FLASH, Dsh, gateway
from tests.support.endpoint import call_delta, event

NOTE = "The bolts are in bin 7."
READ_NOTE = {"cmd": "cat note.txt"}
CHAT, RELAYED, THROUGH_DSH = "chat/m", "relayed/m", f"{DEEPSEEK}/{FLASH}"
CODE_MODE = "chat/gpt-6.3-astra"  # for a model that it knows, Codex has one custom tool that runs the others
WAIT = {"retry-after": "2"}


@pytest.fixture
def run_codex(model, bridge, endpoint, offline, codex):
    (offline.cwd / "note.txt").write_text(NOTE)
    chat = route(endpoint.url, models=[{"id": "m"}, {"id": CODE_MODE.partition("/")[2]}])
    bridge.configure({"chat": chat, "relayed": route(endpoint.url, api="openai-responses")}).start()

    def run(*arguments, on=model):
        options = ["--skip-git-repo-check", "--sandbox", "danger-full-access"]
        return offline(*COMMAND, "run", "-m", on, "--", codex, "exec", *options, *arguments, timeout=90)

    with Dsh(bridge, endpoint.url) as dsh:
        if model not in bridge.model_ids():
            dsh.set_settings({"pi": gateway(endpoint.url, api="openai-responses")})
            dsh.add_bundle().start()
            eventually(lambda: model in bridge.model_ids(), 60)
        yield run


async def read_the_note(exchange, name="exec_command", arguments=READ_NOTE):
    if exchange.target.endswith("/responses"):
        await responses.respond(exchange, name, arguments)
    elif (last := exchange.json["messages"][-1])["role"] == "tool":
        await exchange.say(f"The tool said: {last['content']}")
    else:
        await exchange.call_tool(name, arguments)


async def say(exchange, text):
    if exchange.target.endswith("/responses"):
        await responses.answer(exchange, [responses.message(text)])
    else:
        await exchange.say(text)


@pytest.mark.parametrize("model", [CHAT, RELAYED, THROUGH_DSH, "pi/m"])
def test_codex_finishes_a_task_with_a_tool_call(run_codex, bridge, endpoint):
    endpoint.respond = read_the_note
    done = run_codex("Read note.txt.")
    assert (done.returncode, NOTE in done.stdout) == (0, True), done.stderr
    eventually(lambda: bridge.log.count(" succeeded in ") == 2)


@pytest.mark.parametrize("model", ["pi/m"])
def test_reasoning_with_no_summary_goes_back_through_dsh(run_codex, endpoint):
    output = [responses.REASONING | {"summary": []}, responses.function_call("exec_command", READ_NOTE)]
    endpoint.respond = lambda exchange: (
        read_the_note(exchange) if endpoint.requests[1:] else responses.answer(exchange, output)
    )
    done = run_codex("Read note.txt.")
    assert (done.returncode, NOTE in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("model", [CODE_MODE])
def test_codex_runs_a_custom_tool(run_codex, endpoint):
    code = 'text((await tools.exec_command({cmd: "cat note.txt"})).output)'
    endpoint.respond = partial(read_the_note, name="exec", arguments={"input": code})
    done = run_codex("Read note.txt.")
    assert (done.returncode, NOTE in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("model", [CODE_MODE])
def test_codex_hands_a_task_to_a_subagent(run_codex, endpoint):
    def respond(exchange):
        last = exchange.json["messages"][-1]
        if b"Forty bolts." in exchange.body:
            return exchange.say("It counted forty.")
        if last["role"] == "tool":
            return exchange.call_tool("collaboration__wait_agent", {})
        if last["content"].endswith("Count the bolts."):
            return exchange.say("Forty bolts.")
        return exchange.call_tool("collaboration__spawn_agent", {"task_name": "count", "message": "Count the bolts."})

    endpoint.respond = respond
    done = run_codex("Delegate.")
    assert (done.returncode, done.stdout.strip()) == (0, "It counted forty."), done.stderr


@pytest.mark.parametrize("model", [CHAT])
def test_codex_runs_a_tool_in_a_namespace(run_codex, endpoint):
    endpoint.respond = partial(read_the_note, name="goals__get_goal", arguments={})
    done = run_codex("What is the goal?")
    assert (done.returncode, '"goal":null' in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("model", [CHAT, RELAYED, THROUGH_DSH])
def test_codex_compacts_after_overflow(run_codex, endpoint):
    error = {"message": "This model's maximum context length is 4096 tokens."}
    endpoint.respond = lambda exchange: exchange.reply(400, {"error": error})
    assert "ran out of room" in run_codex("Hello.").stderr

    endpoint.respond = lambda exchange: say(exchange, "A short summary.")
    endpoint.requests.clear()
    done = run_codex("resume", "--last", "Go on.")
    assert done.returncode == 0, done.stderr
    assert b"A short summary." in endpoint.requests[-1].body


@pytest.mark.parametrize(("model", "headers"), [(CHAT, WAIT), (RELAYED, WAIT), (THROUGH_DSH, WAIT), (CHAT, {})])
def test_codex_waits_out_a_rate_limit(run_codex, endpoint, headers):
    times = []

    def respond(exchange):
        times.append(time.monotonic())
        if len(times) > 1:
            return say(exchange, "At last.")
        return exchange.reply(429, {"error": {"message": "Not now."}}, headers)

    endpoint.respond = respond
    done = run_codex("Hello.")
    assert (done.returncode, done.stdout.strip()) == (0, "At last."), done.stderr
    assert times[1] - times[0] >= 2


@pytest.mark.parametrize("model", [CHAT])
@pytest.mark.parametrize("reason", ["length", "error"])
def test_codex_fails_on_a_broken_reply_and_runs_no_part_of_it(run_codex, endpoint, reason):
    async def respond(exchange):
        exchange.begin()
        await exchange.send(event(call_delta('{"cmd": "cat note', "exec_command", "call_1")))
        await exchange.finish(reason)

    endpoint.respond = respond
    assert run_codex("-c", "model_providers.provider-bridge.stream_max_retries=1", "Hello.").returncode == 1
    assert not any(b'"tool_call_id"' in sent.body for sent in endpoint.requests)


@pytest.mark.parametrize("model", [CHAT])
def test_a_conversation_moves_to_a_relayed_route_without_what_the_bridge_made(run_codex, endpoint):
    async def think_and_say(exchange):
        exchange.begin()
        await exchange.send(event({"reasoning_content": "Hmm."}) + event({"content": "First answer."}))
        await exchange.finish()

    endpoint.respond = think_and_say
    run_codex("Hello.")
    endpoint.respond = lambda exchange: say(exchange, "Second answer.")
    assert run_codex("resume", "--last", "Go on.", on=RELAYED).stdout.strip() == "Second answer."
    body = endpoint.requests[-1].body
    assert [part in body for part in (b"First answer.", b"Hmm.", b"_bridge_")] == [True, False, False]

"""The clients under asyncio, across a fork, and with errors that cross to another process."""

import asyncio
import pickle
import subprocess
import sys

import pytest

from provider_bridge import BridgeError, CallFailed, Client, Refused, UnsafeSocket, default_socket_path
from provider_bridge.protocol.capabilities import Unsupported
from provider_bridge.protocol.failures import Failure
from tests.support.bridge import eventually


def test_asyncio_tasks_share_a_client(served):
    async def main():
        client = Client(served.socket)
        assert (await client.health()).ready
        prompts = [f"{'long ' * 200_000 * (number == 0)}tokens=3 pace=1 word=w{number}" for number in range(30)]
        return await asyncio.gather(*(client.complete(prompt, model="p/m") for prompt in prompts))

    assert [reply.text for reply in asyncio.run(main())] == [f" w{number}" * 3 for number in range(30)]


@pytest.mark.parametrize("script", ["fault=hang", "tokens=1 then=hang"])
def test_cancelling_an_asyncio_task_cancels_its_call(served, endpoint, script):
    async def main():
        task = asyncio.create_task(Client(served.socket).complete(script, model="p/m"))
        await asyncio.to_thread(eventually, lambda: endpoint.requests)
        assert not endpoint.requests[0].closed.is_set()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert endpoint.requests[0].closed.wait(5)

    asyncio.run(main())


def start_script(served, script):
    command = [sys.executable, "-c", f"import os, sys\nfrom provider_bridge import BlockingClient\n{script}"]
    return subprocess.Popen(command, env=served.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_leaving_the_block_cancels_though_a_forked_child_lives_on(served, endpoint):
    script = """
with BlockingClient().stream("tokens=1 then=hang", model="p/m") as stream:
    next(stream.text())
    if os.fork() == 0:
        sys.stdin.read()
        os._exit(0)
print("left")
"""
    with start_script(served, script) as process:
        assert process.stdout.readline() == "left\n"
        assert endpoint.requests[0].closed.wait(5)


def test_a_forked_child_that_exits_leaves_its_parents_call_alone(served):
    script = """
with BlockingClient().stream("tokens=4 pace=100 word=a", model="p/m") as stream:
    if os.fork() == 0:
        sys.exit()
    os.wait()
    print(stream.reply().text)
"""
    with start_script(served, script) as process:
        assert process.stdout.read() == " a a a a\n"


@pytest.mark.parametrize(
    "error",
    [
        BridgeError("Plain.", fix="true"),
        UnsafeSocket("Unsafe.", better_path="/better"),
        Refused(503, "NO_CAPACITY", "Busy.", retry_after=1),
        Unsupported("images", "p/m"),
        CallFailed(Failure("Slow down.", "RATE_LIMIT", status=429, provider_retry_after_ms=2000)),
    ],
    ids=lambda error: type(error).__name__,
)
def test_errors_can_be_pickled(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.code, vars(copy)) == (type(error), str(error), error.code, vars(error))


def test_the_sockets_path_is_exported(bridge, monkeypatch):
    monkeypatch.setattr("os.environ", bridge.env)
    assert default_socket_path() == bridge.socket

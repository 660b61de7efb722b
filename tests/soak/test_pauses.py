"""How long one huge request, legal or not, pauses another caller's stream."""

import json
import signal
import time

import pytest
import trio

from provider_bridge import Client
from tests.soak import FULL
from tests.support import providers
from tests.support.bridge import eventually, route
from tests.support.host import http_request

pytestmark = pytest.mark.skipif(not FULL, reason="a measurement, which only scripts/soak makes")

MIB = 1 << 20
LINE = r"A line of a \"long\" file, 模型.\n"
# A daemon's prelude. A pause depends on the machine's other work, and a step's CPU time does not.
REPORT_LONGEST_STEP_ON_SIGUSR1 = """
import functools, signal, sys, time, trio
class Steps(trio.abc.Instrument):
    longest = 0
    def before_task_step(self, task):
        self.began = time.thread_time()
    def after_task_step(self, task):
        Steps.longest = max(Steps.longest, time.thread_time() - self.began)
def report(*_):
    print("longest step", round(Steps.longest * 1000), file=sys.stderr, flush=True)
    Steps.longest = 0
signal.signal(signal.SIGUSR1, report)
trio.run = functools.partial(trio.run, instruments=[Steps()])
"""
# For each API: its path, a body, a user's message, a block of text and a tool. Capitals are places to fill.
FORMS = {
    "native": (
        "/generate",
        '{"provider":"ROUTE","model":"m","tools":[TOOLS],"messages":[MESSAGES]MORE}',
        '{"id":"1","role":"user","source":{"kind":"user"},"content":[BLOCKS]}',
        '{"type":"text","text":"TEXT"}',
        '{"name":"NAME","description":"","parameters":SCHEMA}',
    ),
    "chat": (
        "/v1/chat/completions",
        '{"model":"ROUTE/m","tools":[TOOLS],"messages":[MESSAGES]MORE}',
        '{"role":"user","content":[BLOCKS]}',
        '{"type":"text","text":"TEXT"}',
        '{"type":"function","function":{"name":"NAME","parameters":SCHEMA}}',
    ),
    "responses": (
        "/v1/responses",
        '{"model":"ROUTE/m","tools":[TOOLS],"input":[MESSAGES]MORE}',
        '{"role":"user","content":[BLOCKS]}',
        '{"type":"input_text","text":"TEXT"}',
        '{"type":"function","name":"NAME","parameters":SCHEMA}',
    ),
    "messages": (
        "/v1/messages",
        '{"model":"ROUTE/m","max_tokens":9,"tools":[TOOLS],"messages":[MESSAGES]MORE}',
        '{"role":"user","content":[BLOCKS]}',
        '{"type":"text","text":"TEXT"}',
        '{"name":"NAME","input_schema":SCHEMA}',
    ),
}


def repeated(item, count):
    return ",".join([item] * count)


class Bodies:
    def __init__(self, api):
        self.path, self._body, self._message, self._block, self._tool = FORMS[api]

    def legal(self):
        properties = {f"p{number}": {"type": "string", "description": LINE * 4} for number in range(120_000)}
        yield "50,000 messages", self.body(repeated(self.message(LINE * 13), 50_000))
        yield "one message", self.body(self.message(LINE * 800_000))
        yield "a cut emoji", self.body(self.message(LINE * 800_000 + r"\ud83d"))
        yield "400,000 blocks", self.body(repeated(self.message(LINE, 4500), 90))
        yield "one tool", self.body(tools=self.tools(1, json.dumps({"properties": properties}, ensure_ascii=False)))
        yield "10,000 tools", self.body(tools=self.tools(10_000, f'{{"description":"{LINE * 75}"}}'))

    def refused(self):
        """The worst are just under the limit on JSON values, which is checked first."""
        yield "200,000 messages", self.body(repeated(self.message(), 200_000))
        yield "900,000 empty messages", self.body(repeated("{}", 900_000))
        yield "ten million empty messages", self.body(repeated("{}", 10_000_000))
        yield "250,000 tools", self.body(tools=self.tools(250_000))
        yield "600,000 blocks", self.body(self.message(blocks=600_000))
        for count in (300_000, 1_900_000):
            yield f"{count:,} keys", self.body(more="".join(f',"k{number}":0' for number in range(count)))

    def body(self, messages=None, tools="", more=""):
        return self._body.replace("MORE", more).replace("TOOLS", tools).replace("MESSAGES", messages or self.message())

    def message(self, text="a", blocks=1):
        return self._message.replace("BLOCKS", repeated(self._block.replace("TEXT", text), blocks))

    def tools(self, count, schema="{}"):
        return ",".join(self._tool.replace("NAME", f"t{number}").replace("SCHEMA", schema) for number in range(count))


@pytest.fixture
def ticking(bridge):
    from benchmarks.contenders import endpoint_url  # a process of its own, so that only the daemon can be the cause

    with endpoint_url() as ticks, endpoint_url() as other:
        routes = {name: route(other, api=api) for name, api in providers.APIS.items()}
        yield bridge.configure(routes | {"ticks": route(ticks)}).start(prelude=REPORT_LONGEST_STEP_ON_SIGUSR1)


@pytest.mark.parametrize(
    ("api", "provider"),
    [("native", "chat"), ("chat", "messages"), ("messages", "responses"), ("responses", "chat")]
    + [(api, api) for api in ("chat", "responses", "messages")],
)
def test_other_streams_hardly_pause(ticking, api, provider):
    bodies, pauses = Bodies(api), {}

    def measure(body):
        data = http_request(bodies.path, body.replace("ROUTE", provider, 1).encode(), "Connection: close")
        assert len(data) < 32 * MIB
        return *trio.run(longest_pause, ticking, data), longest_step(ticking)

    measure(bodies.body())  # which loads the APIs
    for is_legal, shapes in ((True, bodies.legal()), (False, bodies.refused())):
        for name, body in shapes:
            is_refused, pauses[name], step = measure(body)
            print(
                f"\n{name}: {'refused' if is_refused else 'sent on'}, pause {pauses[name]} ms, step {step} ms", end=""
            )
            assert is_refused != is_legal or (api == provider and not is_legal), (
                name
            )  # a relay leaves it to the provider
    assert max(pauses.values()) < 100


def longest_step(bridge):
    reports = bridge.log.count("longest step")
    bridge.process.send_signal(signal.SIGUSR1)
    eventually(lambda: bridge.log.count("longest step") > reports)
    return int(bridge.log.rsplit("longest step")[-1].split()[0])


async def longest_pause(bridge, data):
    """Whether the bridge refused the request, and the longest that a token of another stream took, in milliseconds."""

    def send():
        with bridge.host.connect() as sock:
            sock.sendall(data)
            return sock.makefile("rb").read().split()[1] in (b"400", b"413")

    async def watch(ticks):
        async for text in ticks.text():
            delays.append((time.monotonic_ns() - int(text.split()[0])) // 1_000_000)

    delays = []
    async with (
        Client(bridge.socket).stream("tokens=100000 pace=4", model="ticks/m") as ticks,
        trio.open_nursery() as tasks,
    ):
        tasks.start_soon(watch, ticks)
        is_refused = await trio.to_thread.run_sync(send)
        seen = len(delays)
        while len(delays) < seen + 3:  # those that it held up
            await trio.sleep(0.005)
        tasks.cancel_scope.cancel()
    return is_refused, max(delays)

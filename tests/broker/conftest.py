"""The real broker in this process, on the mock clock, with a provider that each test plays by hand."""

import json
import socket
from types import SimpleNamespace

import pytest
import trio
import trio.testing

from provider_bridge.broker.admission import Lease
from provider_bridge.broker.broker import Broker
from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.server.native import NativeResponder, parse_request
from provider_bridge.settings.schema import Settings
from provider_bridge.sources import Provider
from provider_bridge.usage.ledger import Ledger
from provider_bridge.wire.connection import Connection, Disconnected
from provider_bridge.wire.pump import Pump
from provider_bridge.wire.turns import in_turns
from tests.support.host import read_reply, request


class Upstream:
    is_paused = is_closed = False

    def __init__(self):
        self.reply = ReplyWriter()
        self._block = self.reply.open("text")

    async def start(self, feed):
        self._feed = feed

    def decode(self, data):
        if data:
            self.reply.append(self._block, data.decode())
        else:
            self.reply.end("stop")

    def pause(self):
        self.is_paused = True

    def resume(self):
        self.is_paused = False

    def close(self):
        self.is_closed = True

    async def say(self, *words):
        for word in words:
            self._feed(word.encode())
        await trio.testing.wait_all_tasks_blocked()

    async def finish(self, usage=None):
        self.reply.report_usage(usage)
        await self.say("")


class PlayedProvider(Provider):
    """Both a source and its only provider, which runs one call at a time."""

    max_concurrent = 1
    idle_timeout = 300

    def __init__(self):
        super().__init__("p", [Model("p", "m", "m", "p")], None)
        self.streams = []

    def providers(self):
        return [self]

    def problem(self):
        return None

    async def prepare(self, request):
        self.streams.append(Upstream())
        return self.streams[-1]


class Caller:
    refusal = None
    is_served = False

    def __init__(self, sock):
        self.socket = sock
        self._received = b""
        sock.setblocking(False)

    async def read(self, size=1 << 20):
        await trio.lowlevel.wait_readable(self.socket)
        data = self.socket.recv(size)
        self._received += data
        return data

    async def reply(self):
        while await self.read():
            pass
        return read_reply(self._received)


class Harness:
    def __init__(self, nursery, state_dir):
        self.provider = PlayedProvider()
        self.settings = SimpleNamespace(current=Settings())
        self.broker = Broker(Ledger(state_dir), self.settings)
        self.broker.sources = [self.provider]
        self.broker.refresh()
        self._nursery, self._pump = nursery, Pump()
        nursery.start_soon(self._pump.run)

    async def call(self):
        ours, theirs = socket.socketpair()
        caller = Caller(theirs)
        self._nursery.start_soon(self._serve, Connection(ours, self._pump), caller)
        await trio.testing.wait_all_tasks_blocked()
        return caller

    async def _serve(self, connection, caller):
        parsed = await in_turns(parse_request(bytearray(json.dumps(request("Hello")).encode())))
        try:
            with Lease(self.broker.memory) as lease:
                await self.broker.generate(parsed, lease, connection, NativeResponder(b"", bytes, b""))
        except Refused as refusal:
            caller.refusal = refusal
        except Disconnected:
            pass
        caller.is_served = True
        connection.close()


@pytest.fixture
async def harness(nursery, tmp_path):
    return Harness(nursery, tmp_path)

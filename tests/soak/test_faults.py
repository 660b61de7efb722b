"""Faults at random points. Callers that stay use the model `m`, so the ledger must match what they saw exactly."""

import json
import random
import resource
import signal
from collections import Counter
from contextlib import suppress

import trio

from tests.soak import SEED, callers, size
from tests.support.host import request

SCRIPTS = {  # script: weight
    "tokens=20": 30,
    "tokens=20 pace=5": 30,
    "tokens=3000": 5,
    "tokens=5 then=reset": 5,
    "tokens=5 then=hang": 2,
    "fault=reset": 3,
    "fault=hang": 2,
    "fault=503": 5,
}
CALLERS = 24


class Storm:
    def __init__(self, bridge, dsh):
        self.bridge, self.dsh = bridge, dsh
        self.seen = Counter()
        self.is_stopping = False

    async def keep_calling(self, number):
        chance = random.Random(f"{SEED} {number}")
        while not self.is_stopping:
            await self._call(chance)

    async def _call(self, chance):
        word, door = f"w{chance.getrandbits(40)}", chance.choice(["http", "frames"])
        provider, manner = chance.choice("ppa"), chance.random()
        [script] = chance.choices(list(SCRIPTS), list(SCRIPTS.values()))
        if provider == "p" and chance.random() < 0.005:
            script = "tokens=5 then=endless"
        if manner < 0.2:
            body = request(f"{script} word={word}", provider, "gone")
            with suppress(trio.BrokenResourceError):
                await callers.vanish(self.bridge.socket, body, door, chance.choice([0.5, 1, 1]), chance.random() / 20)
            return
        body = request(f"{script} word={word}", provider)
        outcome = await callers.call(self.bridge.socket, body, door, manner > 0.9, 0.3 if 0.85 < manner < 0.9 else 0)
        if "refused" in outcome:
            self.seen["refused", outcome["refused"]] += 1
            await trio.sleep(0.02)
            return
        words = outcome["text"].split()
        assert set(words) <= {word}, "another call's bytes"
        if outcome["finish"] == "stop":
            assert script.split()[0] == f"tokens={len(words)}"
            assert "then" not in script
        self.seen["failed" if outcome["code"] else "succeeded", outcome["code"]] += 1

    async def disturb(self, rounds):
        chance = random.Random(SEED)
        problems = [self._reload, self._rotate_key, self._kill_dsh, self._use_up_descriptors]
        for _ in range(rounds):
            for problem in chance.sample(problems, len(problems)):
                await trio.sleep(chance.uniform(0.2, 1))
                await problem(chance)
        await trio.sleep(0.5)
        self.is_stopping = True
        self.bridge.process.terminate()

    async def _reload(self, _chance):
        self.bridge.process.send_signal(signal.SIGHUP)

    async def _rotate_key(self, chance):
        self.bridge.set_keys(KEY=f"sk-{chance.getrandbits(80)}").process.send_signal(signal.SIGHUP)

    async def _kill_dsh(self, _chance):
        self.dsh.kill()
        self.dsh.start()
        await trio.sleep(3)

    async def _use_up_descriptors(self, chance):
        pid = self.bridge.process.pid
        usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (chance.choice([10, 30, 45]), usual[1]))
        await self._rotate_key(chance)  # which it cannot read just now
        await trio.sleep(0.5)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)


async def test_each_caller_gets_one_ending_and_the_ledger_agrees(bridge, both_sources):
    storm = Storm(bridge, both_sources())
    with trio.fail_after(size(120, 900)):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(storm.disturb, size(1, 15))
            for number in range(CALLERS):
                nursery.start_soon(storm.keep_calling, number)
    assert bridge.process.wait(30) == 0
    print(f"\n{storm.seen.total()} calls: {dict(storm.seen)}")

    assert {code for _, code in storm.seen} >= {None, "TRANSPORT", "SERVER", "TIMEOUT", "NATIVE_PROVIDER_CHANGED"}
    rows = [row for row in json.loads(bridge.run("usage", "--json").stdout)["rows"] if row["model"] == "m"]
    for outcome in ("succeeded", "failed", "cancelled"):
        seen = sum(count for (kind, _), count in storm.seen.items() if kind == outcome)
        assert sum(row[outcome] for row in rows) == seen, outcome

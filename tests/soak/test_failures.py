"""Failures at random points. Callers that stay use the model `m`, so the ledger must match what they saw exactly."""

import json
import random
import resource
import signal
from collections import Counter
from contextlib import suppress
from itertools import product

import pytest
import trio

from tests.soak import CAPPED_CALLS, FULL, PROVIDERS, SEED, size
from tests.soak.callers import NO_ANSWER, PATHS, any_caller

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
ALL_PATHS = set(product(["generate", "frames", *PATHS], PROVIDERS))
UNAVAILABLE = ["failed", "CORDIS_UNAVAILABLE"]


class Storm:
    def __init__(self, bridge, dsh, run):
        self.bridge, self.dsh, self.run = bridge, dsh, run
        self.seen = Counter()  # by provider, kind of outcome and code
        self.tokens = Counter()  # by provider, in the calls that succeeded
        self.paths = set()  # each inbound API and provider between which a call succeeded
        self.calls_through_run = 0
        self.is_stopping = False

    async def keep_calling(self, number):
        chance = random.Random(f"{SEED} {number}")
        while not self.is_stopping:
            await self._call(chance)

    async def _call(self, chance):
        word, caller = f"w{chance.getrandbits(40)}", any_caller(chance, self.bridge.socket, self.run)
        provider, manner = chance.choice([*PROVIDERS, *PROVIDERS, "capped"]), chance.random()
        [script] = chance.choices(list(SCRIPTS), list(SCRIPTS.values()))
        if provider != "dsh" and chance.random() < 0.005:
            script = "tokens=5 then=endless"
        elif script == "fault=hang" and not caller.is_streamed:
            return  # a relay waits the whole time limit for a whole reply
        prompt = f"{script} word={word}"
        if manner < 0.2:
            with suppress(trio.BrokenResourceError):
                await caller.vanish(prompt, f"{provider}/gone", chance.choice([0.5, 1, 1]), chance.random() / 20)
            return
        outcome = await caller.call(prompt, f"{provider}/m", manner > 0.9, 0.3 if 0.85 < manner < 0.9 else 0)
        # A daemon that stops does not wait for requests that it has yet to read. They must not be in the ledger.
        assert outcome != NO_ANSWER or self.is_stopping, f"{caller} got neither a refusal nor a finish"
        words = outcome.text.split()
        assert set(words) <= {word}, "another call's bytes"
        self.seen[provider, outcome.kind, outcome.code] += 1
        if outcome.kind == "succeeded":
            assert script.split()[0] == f"tokens={len(words)}"
            assert "then" not in script
            self.tokens[provider] += len(words)
            self.paths.add((caller.api, provider))
            self.calls_through_run += bool(caller.run)
        elif outcome.kind == "refused":
            await trio.sleep(0.02)

    async def disturb(self, rounds):
        chance = random.Random(SEED)
        problems = [self._reload, self._rotate_key, self._kill_dsh, self._use_up_descriptors]
        for _ in range(rounds):
            for problem in chance.sample(problems, len(problems)):
                await trio.sleep(chance.uniform(0.2, 1))
                await problem(chance)
        while not self._has_seen_everything():  # which takes longer on a busy machine
            await trio.sleep(0.1)
        self.is_stopping = True
        self.bridge.process.terminate()

    def _has_seen_everything(self):
        codes = {code for *_, code in self.seen}
        has_all_codes = codes >= {"TRANSPORT", "SERVER", "TIMEOUT", "BUDGET_EXCEEDED"}
        return has_all_codes and self.calls_through_run and (not FULL or self.paths >= ALL_PATHS)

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


@pytest.mark.parametrize("idle_timeout_ms", [500])
async def test_each_caller_gets_one_ending_and_the_ledger_agrees(bridge, all_sources):
    storm = Storm(bridge, *all_sources())
    with trio.fail_after(size(120, 900)):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(storm.disturb, size(1, 15))
            for number in range(CALLERS):
                nursery.start_soon(storm.keep_calling, number)
    assert bridge.process.wait(30) == 0
    endings = Counter(f"{kind} {code or ''}".strip() for _, kind, code in storm.seen.elements())
    print(f"\n{storm.seen.total()} calls, of which {storm.calls_through_run} succeeded through run: {dict(endings)}")

    assert "NATIVE_PROVIDER_CHANGED" in {code for *_, code in storm.seen}

    report = json.loads(bridge.run("usage", "--json", "--last", 10**6).stdout)
    recorded, tokens = Counter(), Counter()
    for call in report["calls"]:
        if call["model"] == "m":
            provider = call["providerId"].removeprefix("dsh-native:")
            recorded[provider, call["outcome"]] += 1
            tokens[provider] += call["outputTokens"] if call["outcome"] == "succeeded" else 0
    seen = Counter((provider, kind) for provider, kind, _ in storm.seen.elements() if kind != "refused")
    # On a served API, a 503 does not say whether the call had begun.
    unsure = Counter((provider, "failed") for provider, *ending in storm.seen.elements() if ending == UNAVAILABLE)
    assert seen - unsure <= recorded <= seen
    assert tokens == storm.tokens
    capped, overall = json.loads(bridge.run("usage", "--json").stdout)["budgets"]
    assert capped["used"] == recorded["capped", "succeeded"] + recorded["capped", "failed"] == CAPPED_CALLS
    assert capped["reserved"] == overall["reserved"] == 0

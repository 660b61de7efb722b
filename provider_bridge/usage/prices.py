"""Chooses a call's price: the user's tariff, else the cost that the provider reports, else the list price.

The list takes 20 MiB, so a short-lived process reads it when a model is first called, and only that model's rates stay.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import lru_cache

import msgspec
import trio

from provider_bridge import journal
from provider_bridge.backoff import Backoff
from provider_bridge.settings.schema import DOLLARS, Settings, Tariff
from provider_bridge.settings.tariffs import find_tariff
from provider_bridge.usage.rates import ListPrice, Query
from provider_bridge.usage.writer import Series

LOOKUP_TIMEOUT = 60.0  # seconds
LOOKUP_COMMAND = [sys.executable, "-P", "-m", "provider_bridge.usage.price_list"]

_NO_TARIFF = Tariff()
_series = lru_cache(1024)(Series)  # the same object each time, whose hash is known


class Subject(msgspec.Struct, frozen=True, gc=False):
    """Who calls which model."""

    provider: str  # its usage id
    model: str
    vendor: str | None  # its base URL, or DSH's built-in id for it
    purpose: str | None
    app: str | None


class Prices:
    def __init__(self) -> None:
        self._listed: dict[Query, ListPrice | None] = {}
        self._wanted: dict[Query, list[Callable[[], None]]] = {}  # with what to do once each is known
        self._asked = trio.Event()
        self._answered = trio.lowlevel.ParkingLot()
        self._is_failing = False

    def series(
        self, subject: Subject, settings: Settings, started_ms: int, input_tokens: int, reported: float | None = None
    ) -> Series:
        names = (subject.provider, subject.model, subject.purpose, subject.app)
        if settings.tariffs and (tariff := find_tariff(settings.tariffs, subject.provider, subject.model)):
            return _series(*names, tariff, settings.tariff_currency, "tariff")
        if reported is not None:
            return _series(*names, _NO_TARIFF, DOLLARS, "provider")
        if listed := self._list_price(subject):
            return _series(*names, listed.tariff(started_ms, input_tokens), DOLLARS, "list")
        return _series(*names, _NO_TARIFF, None, None)

    def when_known(self, subject: Subject, then: Callable[[], None]) -> None:
        """Call `then` if the list price is being looked up now and turns out to exist."""
        if self._wanted and not self._is_failing and (query := (subject.vendor, subject.model)) in self._wanted:
            self._wanted[query].append(then)

    async def wait_for(self, subject: Subject, settings: Settings) -> None:
        self.series(subject, settings, 0, 0)
        while (subject.vendor, subject.model) in self._wanted and not self._is_failing:
            await self._answered.park()

    async def wait_for_all(self) -> None:
        while any(self._wanted.values()) and not self._is_failing:
            await self._answered.park()

    async def run(self) -> None:
        backoff = Backoff(1, 600)
        while True:
            await self._asked.wait()
            self._asked = trio.Event()
            while self._wanted:
                await self._look_up(list(self._wanted))
                self._answered.unpark_all()
                if self._is_failing:
                    await trio.sleep(backoff.next_delay())

    def _list_price(self, subject: Subject) -> ListPrice | None:
        if subject.vendor is None:
            return None
        query = (subject.vendor, subject.model)
        if query not in self._listed and query not in self._wanted:
            self._wanted[query] = []
            self._asked.set()
        return self._listed.get(query)

    async def _look_up(self, queries: list[Query]) -> None:
        try:
            with trio.fail_after(LOOKUP_TIMEOUT):
                done = await trio.run_process(
                    LOOKUP_COMMAND,
                    stdin=msgspec.json.encode(queries),
                    capture_stdout=True,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C stops the daemon, which still wants the answer
                )
            answers = msgspec.json.decode(done.stdout, type=list[ListPrice | None])
        except (OSError, subprocess.CalledProcessError, trio.TooSlowError, msgspec.DecodeError) as error:
            journal.warning(f"list prices could not be read, and will be tried again: {type(error).__name__}")
            self._is_failing = True
            return
        self._is_failing = False
        for query, answer in zip(queries, answers, strict=True):
            self._listed[query] = answer
            for then in self._wanted.pop(query):
                if answer:
                    then()

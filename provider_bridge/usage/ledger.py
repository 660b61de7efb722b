"""What the broker uses: it admits each call under the budgets, prices it and records it.

A call is written as it begins and as it ends. Its first row already says that it was interrupted, and holds its worst
case, so a crash needs no recovery. A call under a budget has a row from when it is admitted, which is its reservation.
"""

import re
import time
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec
import trio

from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.chunks import Usage
from provider_bridge.protocol.failures import Failure
from provider_bridge.protocol.health import Service
from provider_bridge.protocol.identities import usage_id
from provider_bridge.settings.schema import Budget, Settings
from provider_bridge.usage import budgets, pricing, spending
from provider_bridge.usage.prices import Prices, Subject
from provider_bridge.usage.recorder import Recorder
from provider_bridge.usage.writer import Row, Series

Outcome = Literal["succeeded", "failed", "cancelled"]

BYTES_PER_TOKEN = 4  # for estimates; the worst case is one
TOKENS_PER_SECOND = 100  # for the estimate of a call that is cut off before any output
UNSTATED_LIMIT = 128_000  # tokens, where neither the call nor its model gives one

_UNKNOWN = (None,) * 6
_CODE = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # a provider can choose the code, and its text must not be stored
_LARGEST_COUNT = 2**32  # past any real call, and small enough that no sum overflows
_LARGEST_COST = 10_000  # dollars, likewise
# Failures that no provider charges for, if they come before any output.
_TURNED_DOWN = {
    *("AUTH", "MISSING_CREDENTIAL", "INVALID_CREDENTIAL", "QUOTA", "RATE_LIMIT", "SERVER", "TRANSPORT"),
    *("INVALID_REQUEST", "CONTEXT_WINDOW_EXCEEDED", "UNSUPPORTED_REASONING_EFFORT"),
}


class Entry(msgspec.Struct, gc=False):
    """A call in progress."""

    subject: Subject
    serial: int
    request_bytes: int
    most_input: int  # tokens
    most_output: int
    settings: Settings  # a call keeps those that it began under
    is_other_tier: bool = False  # it asks for a service tier that has no list price
    series: Series | None = None  # of the row that it has so far
    started_ms: int = 0
    clock: float | None = None  # set once it has begun


class Result(msgspec.Struct, gc=False):
    """How a call ended."""

    outcome: Outcome
    failure: Failure | None = None
    first_token: float | None = None  # seconds since `begin`
    usage: Usage | None = None
    cost: float | None = None  # in dollars, if the provider reported it
    reply_bytes: int = 0  # of its text, reasoning and tool arguments
    hour_cache_writes: int = 0  # those of its cache writes that are kept for an hour


class Ledger:
    def __init__(self, state_dir: Path) -> None:
        self._recorder = Recorder(state_dir)
        self._prices = Prices()
        self._budgets = budgets.Budgets(self._recorder)
        self._settings = Settings(usage_enabled=False)
        self._serials = count()

    @property
    def has_budgets(self) -> bool:
        return bool(self._settings.budgets)

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._recorder.enable(settings.usage_enabled)

    def entry(
        self,
        model: Model,
        vendor: str | None,
        purpose: str | None,
        app: str | None,
        request_bytes: int,
        max_tokens: int | None,
    ) -> Entry:
        """`vendor` is the provider's base URL or DSH's built-in id for it. Every entry must be given to `end`."""
        window = min(model.context_window or _LARGEST_COUNT, _LARGEST_COUNT)
        cap = model.default_max_tokens if not max_tokens else max_tokens if max_tokens > 0 else None  # -1 lifts it
        most_output = min(cap or UNSTATED_LIMIT, _LARGEST_COUNT)
        subject = Subject(usage_id(model.provider_id), model.model, vendor, purpose, app)
        return Entry(
            subject, next(self._serials), request_bytes, min(request_bytes, window), most_output, self._settings
        )

    async def admit(self, entry: Entry) -> None:
        """Wait until the budgets have room for the call, and reserve its worst case. Raises Refused."""
        if not (covering := self._covering(entry)):
            return
        async with self._budgets.queue(covering):
            while covering := self._covering(entry):  # they may be edited meanwhile
                entry.settings = settings = self._settings
                if any(budget.measure == "cost" for budget in covering):
                    await self._prices.wait_for(entry.subject, settings)
                series = self._first_series(entry)
                budgets.check_countable(covering, settings, series, entry.is_other_tier)
                assert series is not None
                if self._budgets.reserve(covering, settings, self._unfinished(entry, series, "waiting", None)):
                    entry.series = series
                    return
                await self._budgets.wait()

    def begin(self, entry: Entry) -> None:
        """Call just before the request goes to the provider. Raises Refused if a budget added meanwhile is spent."""
        if entry.settings is not self._settings and self._settings.usage_enabled and (new := self._covering(entry)):
            self._budgets.reserve(new, self._settings, None)
        if entry.series is None:
            entry.settings = self._settings
            entry.series = self._first_series(entry)
        entry.clock = time.perf_counter()
        if entry.series:
            self._recorder.record(self._unfinished(entry, entry.series, "failed", "INTERRUPTED"))

    def end(self, entry: Entry, result: Result) -> None:
        """Call before the caller is sent its finish."""
        if entry.series is None:
            return
        if entry.clock is None:  # it was admitted, but reached no provider
            self._store(entry, None, ())
        else:
            self._finish(entry, result, round((time.perf_counter() - entry.clock) * 1000))
        self._budgets.call_ended()

    def health(self) -> Service:
        return self._recorder.health()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._recorder.run)
            nursery.start_soon(self._prices.run)

    async def settle(self) -> None:
        """Wait until the calls that have ended have their list prices."""
        await self._prices.wait_for_all()

    def close(self) -> None:
        self._recorder.close()

    def _covering(self, entry: Entry) -> tuple[Budget, ...]:
        subject = entry.subject
        return tuple(
            budget
            for budget in self._settings.budgets
            if spending.covers(budget, subject.app, subject.provider, subject.model)
        )

    def _first_series(self, entry: Entry) -> Series | None:
        if not entry.settings.usage_enabled:
            return None
        entry.started_ms = time.time_ns() // 1_000_000
        return self._prices.series(entry.subject, entry.settings, entry.started_ms, entry.most_input)

    def _unfinished(self, entry: Entry, series: Series, outcome: str, code: str | None) -> Row:
        columns = (outcome, code, None, None, *_UNKNOWN, None, entry.most_input, entry.most_output)
        return Row(series, entry.started_ms, entry.serial, columns)

    def _finish(self, entry: Entry, result: Result, duration_ms: int) -> None:
        code = result.failure.code if result.failure else None
        if code is not None and not _CODE.fullmatch(code):
            code = "OTHER"
        first_token_ms = None if result.first_token is None else round(result.first_token * 1000)
        counts = _counts(result.usage)
        all_input = (counts[0] or 0) + (counts[2] or 0) + (counts[3] or 0)
        estimates = _estimates(entry, result, all_input, counts[1], duration_ms // 1000)
        subject, settings = entry.subject, entry.settings
        cost = result.cost if result.cost is not None and 0 <= result.cost <= _LARGEST_COST else None
        series = self._prices.series(subject, settings, entry.started_ms, all_input or estimates[0] or 0, cost)
        billionths = round(cost * 10**9) if cost is not None and series.source == "provider" else None
        if result.hour_cache_writes and series.source == "list":
            series, billionths = pricing.with_hour_cache_writes(series, counts[:4], result.hour_cache_writes)
        self._store(entry, series, (result.outcome, code, duration_ms, first_token_ms, *counts, billionths, *estimates))
        if series.source is None:  # a call does not wait for its list price, so it may be written once more
            self._prices.when_known(subject, partial(self._finish, entry, result, duration_ms))

    def _store(self, entry: Entry, series: Series | None, columns: tuple[int | str | None, ...]) -> None:
        moved_from = None if series == entry.series else entry.series
        row = Row(series, entry.started_ms, entry.serial, columns, moved_from)
        if not self._recorder.record(row, must_keep=bool(entry.settings.budgets and self._covering(entry))):
            self._recorder.lost += 1


def _counts(usage: Usage | None) -> Sequence[int | None]:
    if usage is None:
        return _UNKNOWN
    reported = (
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
        usage.total_tokens,
    )
    return [tokens if tokens is not None and 0 <= tokens <= _LARGEST_COUNT else None for tokens in reported]


def _estimates(
    entry: Entry, result: Result, all_input: int, output: int | None, seconds: int
) -> tuple[int | None, int | None]:
    """The input and output that budgets count where the provider did not report them, or not to the end."""
    failure = result.failure
    if failure and not result.reply_bytes and ((failure.status or 0) >= 400 or failure.code in _TURNED_DOWN):
        return None, None
    # A provider that is silent may be writing a whole reply, or thinking, and bills for that.
    written = -(-result.reply_bytes // BYTES_PER_TOKEN) or seconds * TOKENS_PER_SECOND
    return (
        None if all_input else min(-(-entry.request_bytes // BYTES_PER_TOKEN), entry.most_input),
        None if output and result.outcome == "succeeded" else min(written, entry.most_output),
    )

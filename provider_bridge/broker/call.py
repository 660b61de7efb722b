"""One call, from its place in the queue to its one finish."""

import math

import trio

from provider_bridge import journal
from provider_bridge.apis.relay import Relay
from provider_bridge.broker.admission import Limiter
from provider_bridge.broker.delivery import Delivery
from provider_bridge.protocol import limits
from provider_bridge.protocol.chunks import Finish, Reason
from provider_bridge.protocol.failures import STREAM_FAILED, CallFailed, Failure, Refused, explained
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.sources import Provider, UpstreamStream
from provider_bridge.usage.ledger import Entry, Ledger, Outcome, Result
from provider_bridge.wire.connection import Disconnected, Stalled

_KEEP_ALIVE_SECONDS = 10
_OVERSLEPT_SECONDS = 0.5
_CALLER_LEFT = Finish(Reason("aborted", explained("ABORTED")))


class Call:
    _upstream: UpstreamStream

    def __init__(
        self, request: RawRequest | Relay, provider: Provider, delivery: Delivery, entry: Entry | None
    ) -> None:
        self.provider = provider
        self.has_begun = False
        self._request = request
        self._delivery = delivery
        self._caller = delivery.caller
        self._scope = trio.CancelScope()
        self._parked = trio.lowlevel.ParkingLot()
        self._catching_up: trio.CancelScope | None = None
        self._entry = entry
        self._refusal: Refused | None = None
        self._finish: Finish | None = None
        self._now = trio.lowlevel.current_clock().current_time
        self._began = self._now()
        self._last_heard = math.inf  # the provider is expected to speak only while this is a time
        self._has_answered = False
        # A provider is silent until it has a whole reply.
        is_whole = isinstance(request, Relay) and not request.incoming.is_streamed
        self._idle_timeout = math.inf if is_whole else provider.idle_timeout
        self._timeout = self._deadline = self._due = math.inf
        self._timers = self._caller.pump.timers
        self._first_token: float | None = None

    async def serve(self, limiter: Limiter, ledger: Ledger, timeout: float) -> None:
        """Raises Refused, having sent nothing, or else ends the stream with exactly one finish."""
        self._caller.watch_for_close(self._caller_left)
        self._timeout, self._deadline = timeout, self._began + timeout
        self._set_timer(self._began)
        try:
            with self._scope:
                await self._run(limiter, ledger)
        except Disconnected:
            self._caller_left()
        except Refused as refusal:
            self.interrupt(refusal)
        except Exception as error:
            self._fail(error)
        finally:
            self._caller.unwatch()
            self._timers.clear(self._on_timer)
            self._encode_rest()
            self._account(ledger)

        if self._finish is None or self._finish is _CALLER_LEFT:
            raise Disconnected
        if self._refusal and not self.has_begun:
            raise self._refusal
        self._delivery.end(self._finish)
        if self._caller.backlog:
            await self._deliver_rest(max(self._deadline, self._now() + limits.STALL_SECONDS))

    def interrupt(self, cause: Refused) -> None:
        """End the call: as a refusal if its stream has not begun, else with an error finish."""
        if not self._finish:
            self._refusal = cause
            self._finish = Finish.failed(Failure(str(cause), cause.code))
            self._scope.cancel()

    def feed(self, data: bytes) -> None:
        """Every token passes here, in a callback of the pump, without waking the call's task."""
        if self._finish:
            return
        self._last_heard, self._has_answered = self._now(), True
        reply = self._upstream.reply
        try:
            self._upstream.decode(data)
            if not reply.finish:
                self._delivery.collect()
        except Exception as error:
            self._fail(error)
        if self._first_token is None and reply.size:
            self._first_token = self._last_heard - self._began
        self._finish = self._finish or reply.finish
        if self._finish:
            self._wake()
        else:
            self._caller.pump.soon(self._send)

    def _send(self) -> None:
        self._delivery.send()
        if self._caller.backlog and (self._delivery.is_over_limit or not self._catching_up):
            self._wake()

    def _wake(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()
        else:
            self._parked.unpark()

    def _set_timer(self, now: float) -> None:
        silence_ends = min(self._last_heard, now) + self._idle_timeout
        self._due = min(self._deadline, silence_ends, now + _KEEP_ALIVE_SECONDS)
        self._timers.set(self._on_timer, self._due)

    def _on_timer(self) -> None:
        """Enforce the time limit and the idle timeout, and keep a waiting caller's connection alive."""
        now = self._now()
        if now >= self._deadline:
            self.interrupt(Refused(504, "TIMEOUT", f"The call is over its time limit of {self._timeout:g} s."))
            return
        if now > self._due + _OVERSLEPT_SECONDS:  # the daemon was suspended, and has yet to read what came meanwhile
            self._last_heard = max(self._last_heard, now)
        elif now >= self._last_heard + self._idle_timeout:
            self._fail(CallFailed(explained("TIMEOUT")))
            self._scope.cancel()
            return
        elif self._has_answered and not self._finish:
            self._delivery.keep_alive()
        self._set_timer(now)

    async def _run(self, limiter: Limiter, ledger: Ledger) -> None:
        if self._entry and ledger.has_budgets:  # first, so that a call that waits for one holds no slot
            await ledger.admit(self._entry)
        if not limiter.enter_if_free():
            journal.trace(f"call {self._label} is queued")
            await limiter.wait_in_queue()
        try:
            if isinstance(self._request, Relay):
                self._upstream = await self.provider.prepare_relay(self._request)
            else:
                self._upstream = await self.provider.prepare(self._request)
            try:
                if self._finish or self._caller.has_closed():
                    raise Disconnected
                self._begin(ledger)
                await self._upstream.start(self.feed)
                while not self._finish:
                    await (self._catch_up() if self._caller.backlog else self._parked.park())
            finally:
                self._upstream.close()
        finally:
            limiter.leave()

    def _begin(self, ledger: Ledger) -> None:
        if self._entry:
            ledger.begin(self._entry)
        self._request.release()  # the source has its own copy
        self.has_begun = True
        self._began = self._last_heard = self._now()
        self._delivery.begin(self._upstream.reply)
        journal.trace(f"call {self._label} starts")

    async def _catch_up(self) -> None:
        """Serve a caller that is behind. The provider is paused only while the backlog is past its limits."""
        if is_paused := self._delivery.is_over_limit:
            self._upstream.pause()
            self._last_heard = math.inf
        try:
            with trio.CancelScope() as self._catching_up:
                await self._delivery.drain()
                self._delivery.encode()
                self._delivery.send()
        except Stalled:
            if not self._finish:
                self._upstream.reply.take()
            raise CallFailed(explained("READER_STALLED")) from None
        finally:
            self._catching_up = None
        if is_paused:
            self._last_heard = self._now()
            self._upstream.resume()

    def _encode_rest(self) -> None:
        """Before the call is recorded, since this can still find the reply over a limit."""
        try:
            if self._finish is not _CALLER_LEFT:
                self._delivery.encode()
        except Exception as error:
            self._finish = self._finish if self._finish and self._finish.reason.failure else None
            self._fail(error)

    async def _deliver_rest(self, deadline: float) -> None:
        cause = "had not read its reply by the call's time limit"
        try:
            with trio.move_on_at(deadline):
                await self._delivery.drain()
                return
        except Stalled:
            cause = "stopped reading, with its backlog over the limit"
        journal.warning(f"call {self._label}: dropped the caller, which {cause}")
        raise Disconnected

    def _caller_left(self) -> None:
        self._finish = self._finish or _CALLER_LEFT
        self._scope.cancel()

    def _fail(self, error: Exception) -> None:
        if isinstance(error, CallFailed):
            failure = error.failure
        else:
            journal.bug(error)
            failure = Failure("The bridge failed while relaying the reply. Its log says where.", STREAM_FAILED)
        self._finish = self._finish or Finish.failed(failure)

    def _account(self, ledger: Ledger) -> None:
        finish = self._finish or Finish.failed(explained(STREAM_FAILED))
        failure, reply = finish.reason.failure, self._delivery.reply
        outcome: Outcome = "failed" if failure else "succeeded"
        if finish is _CALLER_LEFT:
            outcome, failure = "succeeded" if reply and reply.is_complete else "cancelled", None
        elif self._entry:  # a route may lack an operation that generates nothing
            self.provider.record(failure)
        usage = reply.usage if reply else None
        if self._entry:
            result = Result(outcome, failure, self._first_token, usage)
            if reply:
                result.cost, result.reply_bytes = reply.cost, reply.text_size
                result.hour_cache_writes = reply.hour_cache_writes
            ledger.end(self._entry, result)
        milliseconds = (self._now() - self._began) * 1000
        tokens = f", {usage.output_tokens} tokens out" if usage and usage.output_tokens is not None else ""
        cause = f" with {failure.code}" if failure else ""
        journal.info(f"call {self._label} {outcome}{cause} in {milliseconds:.0f} ms{tokens}")

    @property
    def _label(self) -> str:
        return f"{self._request.provider}/{self._request.model}"

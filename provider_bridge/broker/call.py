"""One call, from its place in the queue to its one finish."""

from typing import Any, Protocol

import trio

from provider_bridge import journal
from provider_bridge.broker.admission import Limiter
from provider_bridge.protocol import limits
from provider_bridge.protocol.chunks import Finish, Reason
from provider_bridge.protocol.failures import STREAM_FAILED, CallFailed, Failure, Refused, explained, over_limit
from provider_bridge.protocol.reply_buffer import ReplyBuffer
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.sources import Provider, UpstreamStream
from provider_bridge.usage.ledger import Entry, Ledger, Outcome
from provider_bridge.wire.connection import Connection, Disconnected

_CALLER_LEFT = Finish(Reason("aborted", explained("ABORTED")))


class Responder(Protocol):
    """Encodes one reply in the caller's API. Each method returns the bytes to send, so it chooses when to answer."""

    def begin(self, reply: Any) -> bytes:
        """The provider is about to be called, and will write to `reply`."""

    def flush(self) -> bytes:
        """Take what the reply holds."""

    def end(self, finish: Finish) -> bytes:
        """Comes without `begin` if the call failed before then."""


class Call:
    _upstream: UpstreamStream

    def __init__(self, request: RawRequest, provider: Provider, caller: Connection, responder: Responder) -> None:
        self.provider = provider
        self._request = request
        self._caller = caller
        self._responder = responder
        self._reply: ReplyBuffer | None = None
        self._scope = trio.CancelScope()
        self._attention = trio.lowlevel.ParkingLot()
        self._entry: Entry | None = None
        self._refusal: Refused | None = None
        self._finish: Finish | None = None
        self._output = b""
        self._size = 0
        self._began = self._last_heard = trio.current_time()
        self._first_token: float | None = None

    @property
    def has_begun(self) -> bool:
        return self._entry is not None

    async def serve(self, limiter: Limiter, ledger: Ledger, timeout: float) -> None:
        """Raises Refused, having sent nothing, or else ends the stream with exactly one finish."""
        self._caller.watch_for_close(self._caller_left)
        self._scope.deadline = trio.current_time() + timeout
        try:
            with self._scope:
                await self._run(limiter, ledger)
            if not self._finish:
                self.interrupt(Refused(504, "TIMEOUT", f"The call is over its time limit of {timeout:g} s."))
        except Disconnected:
            self._caller_left()
        except Refused as refusal:
            self.interrupt(refusal)
        except Exception as error:
            self._fail(error)
        finally:
            self._caller.unwatch()
            self._account(ledger)

        if self._finish is None or self._finish is _CALLER_LEFT:
            raise Disconnected
        if self._refusal and not self.has_begun:
            raise self._refusal
        self._caller.send(self._output + self._responder.end(self._finish))

    def interrupt(self, cause: Refused) -> None:
        """End the call: as a refusal if its stream has not begun, else with an error finish."""
        if not self._finish:
            self._refusal = cause
            self._finish = Finish.failed(Failure(str(cause), cause.code))
            self._scope.cancel()

    def feed(self, data: bytes) -> None:
        if self._finish:
            return
        self._last_heard = trio.current_time()
        try:
            try:
                self._upstream.decode(data)
            finally:
                self._encode()
            self._finish = self._upstream.reply.finish
        except Exception as error:
            self._fail(error)
        if self._finish:
            self._attention.unpark()
        elif self._output:
            self._caller.pump.soon(self._flush)

    async def _run(self, limiter: Limiter, ledger: Ledger) -> None:
        if not limiter.enter_if_free():
            journal.trace(f"call {self._label} is queued")
            await limiter.wait_in_queue()
        try:
            self._upstream = await self.provider.prepare(self._request)
            try:
                if self._caller.has_closed():
                    raise Disconnected
                await trio.lowlevel.checkpoint_if_cancelled()
                self._begin(ledger)
                await self._upstream.start(self)
                await self._follow()
            finally:
                self._upstream.close()
        finally:
            limiter.leave()

    def _begin(self, ledger: Ledger) -> None:
        request = self._request
        request.messages, request.tools = [], None  # they keep the whole body alive, and the source has its own copy
        self._reply = self._upstream.reply
        self._began = self._last_heard = trio.current_time()
        self._entry = ledger.begin(request.provider, request.model, request.purpose)
        self._caller.send(self._responder.begin(self._reply))
        journal.trace(f"call {self._label} starts")

    async def _follow(self) -> None:
        """Pause the provider while the caller is behind, and enforce the idle timeout. Tokens do not wake this task."""
        while not self._finish:
            if self._caller.backlog:
                self._upstream.pause()
                await self._caller.drain()
                self._last_heard = trio.current_time()
                self._upstream.resume()
            elif (deadline := self._last_heard + self.provider.idle_timeout) <= trio.current_time():
                raise CallFailed(explained("TIMEOUT"))
            else:
                with trio.move_on_at(deadline):
                    await self._attention.park()

    def _encode(self) -> None:
        output = self._responder.flush()
        self._size += len(output)
        if max(self._size, self._upstream.reply.size) > limits.REPLY_BYTES - limits.ROOM_FOR_FINISH:
            raise over_limit("The reply", limits.REPLY_BYTES)
        if self._first_token is None and output:
            self._first_token = self._last_heard - self._began
        self._output += output

    def _flush(self) -> None:
        self._caller.send(self._output)
        self._output = b""
        if self._caller.backlog:
            self._attention.unpark()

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
        outcome: Outcome = "succeeded"
        code = None
        if finish is _CALLER_LEFT:
            outcome = "cancelled"
        elif failure := finish.reason.failure:
            outcome, code = "failed", failure.code
        usage = self._reply.usage if self._reply else None
        if finish is not _CALLER_LEFT:
            self.provider.record(finish.reason.failure)
        if self._entry:
            ledger.end(self._entry, outcome, code, self._first_token, usage)
        milliseconds = (trio.current_time() - self._began) * 1000
        tokens = f", {usage.output_tokens} tokens out" if usage and usage.output_tokens is not None else ""
        journal.info(f"call {self._label} {outcome}{f' with {code}' if code else ''} in {milliseconds:.0f} ms{tokens}")

    @property
    def _label(self) -> str:
        return f"{self._request.provider}/{self._request.model}"

"""One call, from its place in line to its one finish."""

from collections.abc import Callable
from time import monotonic
from typing import Protocol, TypeVar

import trio

from provider_bridge import journal
from provider_bridge.broker.admission import Limiter
from provider_bridge.protocol import limits
from provider_bridge.protocol.chunks import Chunk, Finish, Reason, UsageReport
from provider_bridge.protocol.failures import STREAM_FAILED, CallFailed, Failure, Refused, explained, over_limit
from provider_bridge.protocol.records import encode_lines
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.sources import Provider, UpstreamStream
from provider_bridge.usage.ledger import Entry, Ledger, Outcome
from provider_bridge.wire.connection import Connection, Disconnected

T = TypeVar("T")

_ROOM_FOR_FINISH = 4096
_CALLER_LEFT = Finish(Reason("aborted", explained("ABORTED")))


class Envelope(Protocol):
    """How a door wraps a stream."""

    def opening(self, instance_id: str) -> bytes: ...

    def wrap(self, lines: bytes) -> bytes: ...

    def closing(self) -> bytes: ...


class Call:
    def __init__(
        self, request: RawRequest, provider: Provider, instance_id: str, caller: Connection, envelope: Envelope
    ) -> None:
        self.provider = provider
        self.revision = provider.revision
        self._request = request
        self._instance_id = instance_id
        self._caller = caller
        self._envelope = envelope
        self._reply = ReplyWriter()
        self._scope = trio.CancelScope()
        self._attention = trio.lowlevel.ParkingLot()
        self._entry: Entry | None = None
        self._refusal: Refused | None = None
        self._finish: Finish | None = None
        self._output = b""
        self._size = 0
        self._began = self._last_heard = monotonic()
        self._first_token: float | None = None

    @property
    def has_begun(self) -> bool:
        return self._entry is not None

    async def serve(self, lane: Limiter, ledger: Ledger, timeout: float) -> None:
        """Raises Refused, having sent nothing, or else ends the stream with exactly one finish."""
        self._caller.watch_for_close(self._caller_left)
        self._scope.deadline = trio.current_time() + timeout
        try:
            with self._scope:
                await self._run(lane, ledger)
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
        self._send_finish(self._finish)

    def interrupt(self, cause: Refused) -> None:
        """End the call: as a refusal if its stream has not begun, else with an error finish."""
        if not self._finish:
            self._refusal = cause
            self._finish = Finish.failed(Failure(str(cause), cause.code))
            self._scope.cancel()

    def advance(self, step: Callable[[T], None], received: T) -> None:
        if self._finish:
            return
        self._last_heard = monotonic()
        try:
            try:
                step(received)
            finally:
                self._pass_on(self._reply.take())
            self._finish = self._reply.finish
        except Exception as error:
            self._fail(error)
        if self._finish:
            self._attention.unpark()
        elif self._output:
            self._caller.pump.soon(self._flush)

    async def _run(self, lane: Limiter, ledger: Ledger) -> None:
        if not lane.enter_if_free():
            journal.trace(f"call {self._label} waits in line")
            await lane.wait_in_line()
        try:
            flow = await self.provider.prepare(self._request, self._reply)
            try:
                if self._caller.has_closed():
                    raise Disconnected
                await trio.lowlevel.checkpoint_if_cancelled()
                self._begin(flow, ledger)
                await flow.start(self)
                await self._follow(flow)
            finally:
                flow.close()
        finally:
            lane.leave()

    def _begin(self, flow: UpstreamStream, ledger: Ledger) -> None:
        request = self._request
        request.messages, request.tools = [], None  # they keep the whole body alive, and the flow has its own copy
        self.revision = flow.revision
        self._began = self._last_heard = monotonic()
        self._entry = ledger.begin(request.provider, request.model, request.purpose)
        self._caller.send(self._envelope.opening(self._instance_id))
        journal.trace(f"call {self._label} starts")

    async def _follow(self, flow: UpstreamStream) -> None:
        """Tokens pass through `advance` without waking this task. It minds back-pressure and silence."""
        while not self._finish:
            if self._caller.backlog:
                flow.pause()
                await self._caller.drain()
                self._last_heard = monotonic()
                flow.resume()
            elif (timeout := self._last_heard + self.provider.idle_timeout - monotonic()) <= 0:
                raise CallFailed(explained("TIMEOUT"))
            else:
                with trio.move_on_after(timeout):
                    await self._attention.park()

    def _pass_on(self, chunks: list[Chunk]) -> None:
        finish = self._reply.finish
        lines = encode_lines(chunks)
        finish_size = _ROOM_FOR_FINISH + (len(finish.replay_state) if finish else 0)
        self._size += len(lines)
        if self._size + finish_size > limits.REPLY_BYTES:
            raise over_limit("The reply", limits.REPLY_BYTES)
        if len(lines) + finish_size > limits.CHUNK_BYTES:
            output = self._wrap_each(lines, finish_size)
        elif lines:
            output = self._envelope.wrap(lines)
        else:
            return
        if self._first_token is None:
            self._first_token = self._last_heard - self._began
        self._output += output

    def _flush(self) -> None:
        self._caller.send(self._output)
        self._output = b""
        if self._caller.backlog:
            self._attention.unpark()

    def _wrap_each(self, lines: bytes, finish_size: int) -> bytes:
        each = lines.splitlines(keepends=True)
        if max([finish_size, *map(len, each)]) > limits.CHUNK_BYTES:
            raise over_limit("A chunk of the reply", limits.CHUNK_BYTES)
        return b"".join(map(self._envelope.wrap, each))

    def _send_finish(self, finish: Finish) -> None:
        usage = self._reply.usage
        # The host needs both counts; the ledger keeps whichever there are.
        last: list[Chunk] = [finish]
        if usage and usage.input_tokens is not None and usage.output_tokens is not None:
            last.insert(0, UsageReport(usage))
        opening = b"" if self.has_begun else self._envelope.opening(self._instance_id)
        self._caller.send(opening + self._output + self._envelope.wrap(encode_lines(last)) + self._envelope.closing())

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
        usage = self._reply.usage
        if self._entry:
            ledger.end(self._entry, outcome, code, self._first_token, usage)
        milliseconds = (monotonic() - self._began) * 1000
        tokens = f", {usage.output_tokens} tokens out" if usage and usage.output_tokens is not None else ""
        journal.info(f"call {self._label} {outcome}{f' with {code}' if code else ''} in {milliseconds:.0f} ms{tokens}")

    @property
    def _label(self) -> str:
        return f"{self._request.provider}/{self._request.model}"

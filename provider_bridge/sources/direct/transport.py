"""HTTP for direct routes: libcurl's multi-socket interface, driven by the pump."""

import math
from collections.abc import Callable
from functools import partial

import pycurl
import trio

from provider_bridge import journal
from provider_bridge.sources.direct.curl_options import EXPANDED_BYTES, host_of, new_handle
from provider_bridge.wire.pump import READ, WRITE, Pump

_POOLED_CONNECTIONS = 128  # to each host
_LINGER_SECONDS = 1.0
_RESEND_WINDOW_SECONDS = 0.25

_EVENTS = {pycurl.POLL_IN: READ, pycurl.POLL_OUT: WRITE, pycurl.POLL_INOUT: READ | WRITE}
_CURL_EVENTS = {
    READ: pycurl.CSELECT_IN,
    WRITE: pycurl.CSELECT_OUT,
    READ | WRITE: pycurl.CSELECT_IN | pycurl.CSELECT_OUT,
}


class Transfer:
    """One request and its response."""

    def __init__(self, transport: "Transport", url: str, headers: list[bytes], body: bytes | None) -> None:
        self.error: int | None = None  # once it has ended: libcurl's code, or 0
        self._pool = transport.pool_for(url)
        self._listener: Callable[[bytes], None] | None = None
        self._received = bytearray()
        self._header_lines: list[bytes] = []
        self._sends = 0
        self._sent_at = self._reconnected_at = math.inf
        self.handle = new_handle(url, headers, body)
        self.handle.setopt(pycurl.WRITEFUNCTION, self._on_body)
        self.handle.setopt(pycurl.HEADERFUNCTION, self._header_lines.append)
        self.handle.setopt(pycurl.PREREQFUNCTION, self._before_sending)

    def start(self, listener: Callable[[bytes], None]) -> None:
        """`listener` gets each batch of the body; at the last, which may be empty, `error` is set."""
        self._listener = listener
        self._pool.add(self)
        if self.error is None and self._sends:  # it went out at once, so on a pooled connection
            self.handle.setopt(pycurl.FRESH_CONNECT, 1)
            self.handle.setopt(pycurl.SOCKOPTFUNCTION, self._on_reconnecting)

    def status(self) -> int:
        return int(self.handle.getinfo(pycurl.RESPONSE_CODE))

    def headers(self) -> dict[str, str]:
        fields = (line.decode("latin-1").partition(":") for line in self._header_lines)
        return {name.lower(): value.strip() for name, _, value in fields}

    def pause(self) -> None:
        if self.error is None:
            self.handle.pause(pycurl.PAUSE_RECV)

    def resume(self) -> None:
        if self.error is None:
            self.handle.pause(pycurl.PAUSE_CONT)
            self._pool.drive()

    def close(self, linger: bool = False) -> None:
        """With `linger`, the end of the body gets a moment to arrive, so that the connection can be used again."""
        self._listener = None
        if linger and self.error is None:
            self._pool.remove_later(self)
            self.resume()
        else:
            self._pool.remove(self)

    def deliver(self) -> None:
        data = bytes(self._received)
        self._received.clear()
        if self._listener:
            self._listener(data)
        elif self.error is not None:
            self.close()

    def _on_body(self, data: bytes) -> int | None:
        if not self._received:
            self._pool.arrived.add(self)
        elif len(self._received) > EXPANDED_BYTES:
            self._received.clear()
            return 0  # ends the transfer with E_WRITE_ERROR
        self._received += data
        return None

    # When a pooled connection dies before any response, libcurl sends the request again. We allow that once, if
    # the connection was dead already, which shows within a round trip. Any later, the provider may have started.

    def _on_reconnecting(self, _fd: int, _purpose: int) -> int:
        self._reconnected_at = min(self._reconnected_at, trio.current_time())
        return pycurl.SOCKOPT_OK

    def _before_sending(self, *_addresses: object) -> int:
        now = trio.current_time()
        self._sends += 1
        if self._sends == 1:
            self._sent_at = now
        elif self._sends == 2 and min(self._reconnected_at, now) - self._sent_at <= _RESEND_WINDOW_SECONDS:
            journal.info(f"sending a request to {self._pool.host} again: its pooled connection had been closed")
        else:
            return pycurl.PREREQFUNC_ABORT
        return pycurl.PREREQFUNC_OK


class Pool:
    """The connections to one host and the transfers on them: one libcurl multi handle.

    Each host has its own because a multi handle has a fixed number of resolver threads, which the calls to one host
    with slow DNS would fill.
    """

    def __init__(self, host: str, pump: Pump, wake_at: Callable[[float], None]) -> None:
        self.host = host
        self.arrived: set[Transfer] = set()
        self._pump = pump
        self._wake_at = wake_at
        self._running: dict[pycurl.Curl, Transfer] = {}
        self._lingering: dict[Transfer, float] = {}
        self._curl_due = math.inf
        self._timer_moved = False
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _POOLED_CONNECTIONS)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._on_socket)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._on_timer)

    def add(self, transfer: Transfer) -> None:
        self._running[transfer.handle] = transfer
        self._multi.add_handle(transfer.handle)
        self.drive()

    def remove(self, transfer: Transfer) -> None:
        if self._running.pop(transfer.handle, None):
            self._multi.remove_handle(transfer.handle)
        self._lingering.pop(transfer, None)
        self.arrived.discard(transfer)
        transfer.handle.close()
        self._set_alarm()

    def remove_later(self, transfer: Transfer) -> None:
        self._lingering[transfer] = trio.current_time() + _LINGER_SECONDS
        self._set_alarm()

    def drive(self, fd: int = pycurl.SOCKET_TIMEOUT, events: int = 0) -> None:
        _, still_running = self._multi.socket_action(fd, _CURL_EVENTS.get(events, 0))
        if still_running < len(self._running):
            self._collect_ended()
        while self.arrived:
            self._pump.soon(self.arrived.pop().deliver)
        if self._timer_moved:
            self._set_alarm()

    def run_timers(self, now: float) -> None:
        for transfer in [transfer for transfer, until in self._lingering.items() if until <= now]:
            self.remove(transfer)
        if self._curl_due <= now:
            self._curl_due = math.inf
            self.drive()
        self._set_alarm()

    def stop_timers(self) -> None:
        self._multi.setopt(pycurl.M_TIMERFUNCTION, lambda _: None)  # libcurl may call it after trio has ended

    def _collect_ended(self) -> None:
        _, succeeded, failed = self._multi.info_read(len(self._running))
        for handle, error in [(handle, 0) for handle in succeeded] + [(handle, code) for handle, code, _ in failed]:
            transfer = self._running.pop(handle)
            self._multi.remove_handle(handle)
            transfer.error = error
            self.arrived.add(transfer)

    def _set_alarm(self) -> None:
        self._timer_moved = False
        self._wake_at(min(self._curl_due, next(iter(self._lingering.values()))) if self._lingering else self._curl_due)

    def _on_socket(self, what: int, fd: int, _multi: object, _data: object) -> None:
        if events := _EVENTS.get(what):
            self._pump.watch(fd, events, partial(self.drive, fd))
        else:
            self._pump.unwatch(fd)

    def _on_timer(self, milliseconds: int) -> None:
        self._timer_moved = True
        self._curl_due = math.inf if milliseconds < 0 else trio.current_time() + milliseconds / 1000


class Transport:
    """A pool for each host, and one task that runs all their timers."""

    def __init__(self, pump: Pump) -> None:
        self._pump = pump
        self._pools: dict[str, Pool] = {}
        self._alarm = trio.CancelScope()

    def pool_for(self, url: str) -> Pool:
        host = host_of(url)
        if host not in self._pools:
            self._pools[host] = Pool(host, self._pump, self._wake_at)
        return self._pools[host]

    async def run(self) -> None:
        try:
            while True:
                with self._alarm:
                    await trio.sleep_forever()
                self._alarm = trio.CancelScope()
                for pool in list(self._pools.values()):
                    pool.run_timers(trio.current_time())
        finally:
            for pool in self._pools.values():
                pool.stop_timers()

    def _wake_at(self, due: float) -> None:
        # Never later: waking to find nothing due costs less than moving the alarm for every call.
        if due < self._alarm.deadline:
            self._alarm.deadline = due

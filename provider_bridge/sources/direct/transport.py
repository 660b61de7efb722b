"""HTTP for direct routes: libcurl's multi-socket interface, driven by the pump."""

import math
import re
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import compress

import pycurl
import trio

from provider_bridge import journal
from provider_bridge.sources.direct.curl_options import EXPANDED_BYTES, Handle, host_of, upload_buffer_size
from provider_bridge.wire.pump import READ, WRITE, Pump

_POOLED_CONNECTIONS = 128  # to each host
_IDLE_HANDLES = 8
_LINGER_SECONDS = 1.0
_RESEND_WINDOW_SECONDS = 0.25

_COMPRESSED = re.compile(rb"\ncontent-encoding: *(?:x-)?(?:gzip|deflate)", re.IGNORECASE)
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_EVENTS = {pycurl.POLL_IN: READ, pycurl.POLL_OUT: WRITE, pycurl.POLL_INOUT: READ | WRITE}
_CURL_EVENTS = {
    READ: pycurl.CSELECT_IN,
    WRITE: pycurl.CSELECT_OUT,
    READ | WRITE: pycurl.CSELECT_IN | pycurl.CSELECT_OUT,
}


@cache
def _header_pattern(prefixes: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"\n((?:%s)[\w-]*):([^\r\n]*)" % prefixes, re.IGNORECASE)


class Transfer:
    """One request and its response."""

    def __init__(self, transport: "Transport", url: str, headers: Sequence[bytes], body: bytes | None) -> None:
        self.error: int | None = None  # once it has ended: libcurl's code, or 0
        self.status = 0  # known from the first batch on
        self._pool = transport.pool_for(url)
        self._listener: Callable[[bytes], None] | None = None
        self._decompressor: zlib._Decompress | None = None
        self._sends = 0
        self._sent_at = self._reconnected_at = math.inf
        self.handle = self._pool.handle_for(url, headers)
        self.curl = self.handle.curl
        self.curl.setopt(*((pycurl.HTTPGET, 1) if body is None else (pycurl.POSTFIELDS, body)))
        self.curl.setopt(pycurl.UPLOAD_BUFFERSIZE, upload_buffer_size(body))
        self.curl.setopt(pycurl.PREREQFUNCTION, self._before_sending)

    def start(self, listener: Callable[[bytes], None]) -> None:
        """`listener` gets each batch of the body; at the last, which may be empty, `error` is set."""
        self._listener = listener
        self._pool.add(self)
        if self.error is None and self._sends:  # it went out at once, so on a pooled connection
            self.curl.setopt(pycurl.FRESH_CONNECT, 1)
            self.curl.setopt(pycurl.SOCKOPTFUNCTION, self._on_reconnecting)

    def headers(self, prefixes: bytes = b"") -> dict[str, str]:
        """Those of the response, or only those that start as the regular expression `prefixes` says."""
        found = _header_pattern(prefixes).findall(self.handle.head)
        return {name.decode().lower(): value.decode("latin-1").strip() for name, value in found}

    def pause(self) -> None:
        if self.error is None:
            self.curl.pause(pycurl.PAUSE_RECV)

    def resume(self) -> None:
        if self.error is None:
            self.curl.pause(pycurl.PAUSE_CONT)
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
        received = self.handle.body
        data = bytes(received)
        received.clear()
        if not self.status:
            self.status = self.curl.getinfo(pycurl.RESPONSE_CODE)
            if _COMPRESSED.search(self.handle.head):  # though we did not ask for that
                self._decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
        if self._decompressor:
            data = self._decompress(self._decompressor, data)
        if self._listener:
            self._listener(data)
        elif self.error is not None:
            self.close()

    def _decompress(self, decompressor: "zlib._Decompress", data: bytes) -> bytes:
        """Not left to libcurl, which sets no limit."""
        try:
            data = decompressor.decompress(data, EXPANDED_BYTES)
            if not decompressor.unconsumed_tail:
                return data
            self.error = pycurl.E_WRITE_ERROR
        except zlib.error:
            self.error = pycurl.E_BAD_CONTENT_ENCODING
        return b""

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

    def __init__(self, host: str, pump: Pump) -> None:
        self.host = host
        self._pump = pump
        self._running: dict[pycurl.Curl, Transfer] = {}
        self._bodies: dict[pycurl.Curl, bytearray] = {}  # in the same order
        self._ended: list[Transfer] = []
        self._idle: deque[Handle] = deque(maxlen=_IDLE_HANDLES)
        self._is_delivery_due = False
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _POOLED_CONNECTIONS)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._on_socket)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._on_timer)
        self._curl_timeout: int | None = None  # in milliseconds, if libcurl has changed it

    def handle_for(self, url: str, headers: Sequence[bytes]) -> Handle:
        for handle in self._idle:
            if handle.target == (url, headers):
                self._idle.remove(handle)
                return handle
        return Handle(url, headers)

    def add(self, transfer: Transfer) -> None:
        self._running[transfer.curl], self._bodies[transfer.curl] = transfer, transfer.handle.body
        self._multi.add_handle(transfer.curl)
        self.drive()

    def remove(self, transfer: Transfer) -> None:
        self._pump.timers.clear(transfer.close)
        if transfer.curl in self._running:
            self._detach(transfer.curl)
            self._set_timer()
        if transfer.error == 0:
            transfer.handle.clear()
            self._idle.appendleft(transfer.handle)
        else:
            transfer.curl.close()

    def remove_later(self, transfer: Transfer) -> None:
        self._pump.timers.set(transfer.close, trio.current_time() + _LINGER_SECONDS)

    def drive(self, fd: int = pycurl.SOCKET_TIMEOUT, events: int = 0) -> None:
        if self._multi.socket_action(fd, _CURL_EVENTS.get(events, 0))[1] < len(self._running):
            _, succeeded, failed = self._multi.info_read(len(self._running))
            for curl, error, _ in (*((curl, 0, "") for curl in succeeded), *failed):
                self._ended.append(transfer := self._detach(curl))
                transfer.error = error
        if not self._is_delivery_due:
            self._is_delivery_due = True
            self._pump.soon(self._deliver)

    def _deliver(self) -> None:
        self._is_delivery_due = False
        self._set_timer()
        ended, self._ended = self._ended, []
        for transfer in (*compress(self._running.values(), self._bodies.values()), *ended):
            transfer.deliver()

    def _detach(self, curl: pycurl.Curl) -> Transfer:
        self._multi.remove_handle(curl)
        del self._bodies[curl]
        return self._running.pop(curl)

    def _set_timer(self) -> None:
        if (milliseconds := self._curl_timeout) is not None:
            self._curl_timeout = None
            self._pump.timers.set(
                self.drive, trio.current_time() + milliseconds / 1000 if milliseconds >= 0 else math.inf
            )

    def _on_socket(self, what: int, fd: int, _multi: object, _data: object) -> None:
        if events := _EVENTS.get(what):
            self._pump.watch(fd, events, partial(self.drive, fd))
        else:
            self._pump.unwatch(fd)

    def _on_timer(self, milliseconds: int) -> None:
        self._curl_timeout = milliseconds  # only the last one matters, and it changes several times a call


class Transport:
    """A pool for each host."""

    def __init__(self, pump: Pump) -> None:
        self._pump = pump
        self._pools: dict[str, Pool] = {}

    def pool_for(self, url: str) -> Pool:
        host = host_of(url)
        if host not in self._pools:
            self._pools[host] = Pool(host, self._pump)
        return self._pools[host]

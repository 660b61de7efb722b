"""The DSH link: a second socket that the plugin connects to, and the providers that it exposes."""

import math
from collections.abc import Callable

import msgspec
import trio

from provider_bridge import journal
from provider_bridge.protocol import frames
from provider_bridge.protocol.failures import Refused
from provider_bridge.protocol.health import LISTING, Problem, Service
from provider_bridge.protocol.parsing import parse
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.sources import Provider, UpstreamStream
from provider_bridge.sources.dsh.attachment import Attachment
from provider_bridge.sources.dsh.provider_info import PROBLEMS, ProviderInfo, ProviderList
from provider_bridge.sources.dsh.stream import DshStream, call_payload
from provider_bridge.wire.connection import Connection
from provider_bridge.wire.frame_stream import FrameStream
from provider_bridge.wire.turns import in_turns

_PROVIDER_LIST = msgspec.json.Decoder(ProviderList)
_SECOND_DSH = "Only one DSH can attach to a socket. Give the second one a socket of its own, with its own daemon."
_HANDOVER_SECONDS = 0.2
_REFUSAL_SHOWN_SECONDS = 5  # a refused plugin tries again sooner than this
_SILENCE_SECONDS = 3  # the plugin sends a heartbeat every 2 s
_UNRESPONSIVE = (
    "DSH is attached but does not respond: its process is suspended or stuck. Resume it (`fg`, or `kill -CONT` with its"
    " process id), or restart it."
)


class DshLink:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._dsh: Attachment | None = None
        self._providers: list[Provider] = []
        self._refusal: Refused | None = None
        self._awaits_list = False  # a DSH has attached at some time, and its providers are not known now
        self._refused_at = -math.inf

    def providers(self) -> list[Provider]:
        return self._providers

    def services(self) -> list[Service]:
        service = self._service()
        service.has_whole_list = not self._awaits_list
        return [service]

    def _service(self) -> Service:
        if self._dsh and not self._dsh.is_responsive:
            return Service("dsh", "failed", _UNRESPONSIVE, "DSH_UNRESPONSIVE")
        if refusal := self._recent_refusal():
            return Service("dsh", "degraded" if self._dsh else "failed", f"A DSH was refused. {refusal}", refusal.code)
        if self._dsh and self._awaits_list:
            return Service("dsh", "degraded", "DSH is attached, and is listing its providers.", LISTING)
        if self._dsh:
            return Service("dsh", "ready", self._dsh.software or None, version=self._dsh.bundle_version)
        detail = "DSH has stopped. Start it again to use its models." if self._awaits_list else "No DSH is attached."
        return Service("dsh", "off", detail, "DSH_NOT_ATTACHED")

    async def serve(self, connection: Connection) -> None:
        stream = FrameStream(connection)
        try:
            hello = await stream.receive_hello()
            if hello.role == "control":
                await self._attach(stream, hello)
            elif hello.role == "spare" and self._dsh and hello.boot == self._dsh.boot:
                await self._dsh.hold(connection)
        except Refused as refusal:
            if str(refusal) != str(self._recent_refusal()):
                journal.warning(f"refused a DSH: {refusal}")
            self._refusal, self._refused_at = refusal, trio.current_time()
            await stream.refuse_and_end(refusal)

    async def _attach(self, stream: FrameStream, hello: frames.Hello) -> None:
        if self._dsh:
            await trio.sleep(_HANDOVER_SECONDS)  # a reloading plugin may be back before we have seen it leave
        if self._dsh:
            raise Refused(409, "DSH_ALREADY_ATTACHED", _SECOND_DSH)
        self._dsh = dsh = Attachment(stream.connection, hello)
        self._refused_at, self._awaits_list = -math.inf, True
        journal.info(f"DSH attached ({hello.software})")
        try:
            stream.connection.send(frames.HELLO_FRAME)
            silence = math.inf  # until the first heartbeat, because an older bundle sends none
            while True:
                kind, payload = await _next_frame(stream, dsh, silence)
                if kind == frames.HEARTBEAT:
                    silence = _SILENCE_SECONDS
                elif kind == frames.PROVIDERS:
                    listing = await in_turns(parse(_PROVIDER_LIST, payload))
                    self._providers = [DshProvider(dsh, info) for info in listing.providers]
                    self._awaits_list = False
                    self._on_change()
        finally:
            dsh.detach()
            self._dsh, self._providers, self._awaits_list = None, [], True
            journal.info("DSH detached")
            self._on_change()

    def _recent_refusal(self) -> Refused | None:
        return self._refusal if trio.current_time() - self._refused_at < _REFUSAL_SHOWN_SECONDS else None


async def _next_frame(stream: FrameStream, dsh: Attachment, silence: float) -> tuple[bytes, bytearray]:
    """Marks DSH as unresponsive for as long as the frame is overdue."""
    for _ in range(2):  # the first wait may have run out because the daemon itself was suspended
        with trio.move_on_after(silence):
            return await stream.receive(timeout=math.inf)
    journal.warning("DSH does not respond")
    dsh.is_responsive = False
    frame = await stream.receive(timeout=math.inf)
    journal.info("DSH responds again")
    dsh.is_responsive = True
    return frame


class DshProvider(Provider):
    def __init__(self, dsh: Attachment, info: ProviderInfo) -> None:
        super().__init__(info.id, info.checked_models(), (dsh.boot, info.revision))
        self.vendor = self.builtin_id = info.id if info.builtin else None
        self._dsh = dsh
        self._plugin_revision = info.revision
        self._problem = PROBLEMS[info.problem] if info.problem else None

    async def prepare(self, request: RawRequest) -> UpstreamStream:
        payload = await in_turns(call_payload(request, self._plugin_revision))
        return DshStream(self._dsh, await self._dsh.take(), request, payload)

    def can_serve(self) -> bool:
        return self._dsh.is_responsive and super().can_serve()

    def has_whole_list(self) -> bool:
        return not self._problem or bool(self.models)

    def problem(self) -> Problem | None:
        return self._problem if self._dsh.is_responsive else Problem("DSH_UNRESPONSIVE", _UNRESPONSIVE)

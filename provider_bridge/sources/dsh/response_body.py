"""Decodes the provider's Chat Completions response, when the plugin sends that in place of DSH's chunks. No I/O."""

from provider_bridge.apis import outbound, provider_errors
from provider_bridge.protocol.chunks import Finish
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.sources.dsh.chunks import decode
from provider_bridge.sources.dsh.failures import read_failure
from provider_bridge.sources.dsh.replay import kept_state

# These lose nothing once the provider has given its finish reason.
_BROKEN_CONNECTION = ("TRANSPORT", "TIMEOUT")


class ResponseBody:
    """The reply ends with the plugin's finish, not the decoder's: only then is the link's connection free again."""

    def __init__(self, reply: ReplyWriter, request: RawRequest) -> None:
        self.has_begun = False
        self._reply = reply
        self._decoder = outbound("openai-completions").decoder(request, reply)
        self._document = b""  # if the body is one, which comes in a single frame
        self._decoded_finish: Finish | None = None

    def feed(self, data: bytes) -> None:
        if not self.has_begun and data.startswith(b"{"):
            self._document = data
        self.has_begun = True
        if not self._decoded_finish:
            self._decoder.feed(data)
            self._decoded_finish, self._reply.finish = self._reply.finish, None

    def end(self, line: bytearray) -> None:
        """The plugin's finish says whether the body came whole, and has the adapter's replay state."""
        [stated] = decode(line)
        failure = (stated.reason or {}).get("failure")
        if failure and not (failure.get("code") in _BROKEN_CONNECTION and self._decoder.has_finish_reason):
            raise CallFailed(read_failure(failure))
        if finish := self._decoded_finish or self._finish_at_end():
            self._reply.end(finish.reason.kind, kept_state(stated.replay_state, {}))

    def _finish_at_end(self) -> Finish | None:
        try:
            self._decoder.end()
        except CallFailed as error:
            raise CallFailed(provider_errors.cause_of(error.failure, self._document, self._reply)) from None
        return self._reply.finish

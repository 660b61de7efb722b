"""Decodes the provider's Chat Completions response, when the plugin sends that in place of DSH's chunks. No I/O."""

from provider_bridge.apis import outbound, provider_errors
from provider_bridge.protocol.chunks import Finish
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.protocol.requests import RawRequest
from provider_bridge.sources.dsh.chunks import decode
from provider_bridge.sources.dsh.failures import read_failure
from provider_bridge.sources.dsh.replay import kept_state


class ResponseBody:
    def __init__(self, reply: ReplyWriter, request: RawRequest) -> None:
        self.has_begun = False
        self._reply = reply
        self._decoder = outbound("openai-completions").decoder(request, reply)
        self._document = b""  # if the body is one, which comes in a single frame
        self._finish: Finish | None = None

    def feed(self, data: bytes) -> None:
        if not self.has_begun and data.startswith(b"{"):
            self._document = data
        self.has_begun = True
        if not self._finish:
            self._decoder.feed(data)
            self._finish, self._reply.finish = self._reply.finish, None  # it waits for the adapter's replay state

    def end(self, line: bytearray) -> None:
        """The plugin's finish says whether the body came whole, and has the adapter's replay state."""
        [stated] = decode(line)
        failure = (stated.reason or {}).get("failure")
        if failure and not (self._finish or self._decoder.has_finish_reason):
            raise CallFailed(read_failure(failure))
        if finish := self._finish or self._last_finish():
            state = kept_state(stated.replay_state, {})
            self._reply.end("max-tokens" if finish.reason.kind == "max-tokens" else "stop", state)

    def _last_finish(self) -> Finish | None:
        try:
            self._decoder.end()
        except CallFailed as error:
            raise CallFailed(provider_errors.cause_of(error.failure, self._document, self._reply)) from None
        return self._reply.finish

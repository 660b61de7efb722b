"""Running a decoder with no provider or daemon, and reading its reply as the daemon would send it."""

from provider_bridge.apis.openai_chat.decoder import ChatDecoder
from provider_bridge.protocol.chunks import Finish
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.reply_writer import ReplyWriter
from provider_bridge.server.native import encode_chunks, last_chunks
from tests.support.host import read_reply
from tests.support.splitting import split


def decoded(reply, feed, pieces, end=None):
    chunks = []
    try:
        for piece in pieces:
            if not reply.finish:
                feed(piece)
                chunks += reply.take()
        if not reply.finish:
            end()
        finish = reply.finish
    except CallFailed as error:
        finish = Finish.failed(error.failure)
    return read_reply(b"".join(encode_chunks([*chunks, *reply.take(), *last_chunks(finish, reply.usage)])))


def translate_chat(*pieces):
    reply = ReplyWriter()
    decoder = ChatDecoder(reply, {"f", "g", "find_bin"})
    return decoded(reply, decoder.feed, pieces, decoder.end)


def check_damaged(translate, body, noise, where, removed, at):
    """With `removed` bytes at `where` replaced by `noise`, the reply is valid, and the same when cut at `at`."""
    where %= len(body)
    body = body[:where] + noise + body[where + removed :]
    whole, pieces = translate(body), translate(*split(body, at))
    assert [whole[key] for key in ("finish", "code", "text")] == [pieces[key] for key in ("finish", "code", "text")]

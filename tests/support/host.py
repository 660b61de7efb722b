"""A caller that speaks HTTP as Libre WebUI does, and reads a reply as strictly."""

import http.client
import json
import socket

_KEYS = {  # record: (required, optional)
    "block-start": ("type index blockType", ""),
    "text-delta": ("type index text", ""),
    "reasoning-delta": ("type index text", ""),
    "tool-call-delta": ("type index id argumentsDelta", "name"),
    "block-end": ("type index block", ""),
    "usage": ("type usage", ""),
    "finish": ("type reason", "replayState"),
    "text": ("type text", ""),
    "reasoning": ("type text", ""),
    "tool-call": ("type id name arguments", ""),
    "counts": ("inputTokens outputTokens", "totalTokens cacheReadTokens cacheWriteTokens reasoningTokens"),
    "failure": ("message code", "status providerRetryAfterMs requestId offloadImages"),
    "catalog": ("instanceId models", ""),
    "model": ("providerId model name providerName", "contextWindow defaultMaxTokens reasoning"),
}


def message(text, role="user", **fields):
    sources = {
        "user": {"kind": "user"},
        "system": {"kind": "plugin", "plugin": "host"},
        "assistant": {"kind": "model", "provider": "p", "model": "m"},
    }
    return {"id": "m1", "role": role, "source": sources[role], "content": [{"type": "text", "text": text}]} | fields


def request(text, provider="p", model="m", **fields):
    return {"provider": provider, "model": model, "messages": [message(text)]} | fields


def http_request(path, body, *headers):
    """A whole POST as bytes."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json", *headers]
    return "\r\n".join([*lines, f"Content-Length: {len(data)}", "", ""]).encode() + data


def check_keys(record, kind):
    required, optional = (set(names.split()) for names in _KEYS[kind])
    assert required <= record.keys() <= required | optional, f"wrong keys in {kind}: {sorted(record)}"
    assert None not in record.values(), f"null in {kind}"
    for name in record.keys() & {"id", "name", "code", "requestId"}:
        assert record[name].strip(), f"blank {name} in {kind}"


def read_reply(body):
    """Check a whole stream against the contract, and sum it up."""
    assert body.endswith(b"\n"), "the last line is cut"
    chunks = [json.loads(line) for line in body[:-1].split(b"\n")]
    assert [chunk["type"] for chunk in chunks].index("finish") == len(chunks) - 1, "finish is not last"
    open_blocks, blocks, count = {}, {}, 0
    for chunk in chunks:
        check_keys(chunk, chunk["type"])
        if chunk["type"] == "block-start":
            assert chunk["index"] == count, "indexes do not count up"
            open_blocks[count], count = chunk["blockType"], count + 1
        elif chunk["type"].endswith("-delta"):
            assert chunk["type"] == f"{open_blocks[chunk['index']]}-delta"
        elif chunk["type"] == "block-end":
            check_keys(chunk["block"], open_blocks.pop(chunk["index"]))
            blocks[chunk["index"]] = chunk["block"]
    blocks = [block for _, block in sorted(blocks.items())]

    reason = chunks[-1]["reason"]
    failure = reason.get("failure", {})
    assert bool(failure) == (reason["kind"] in ("error", "aborted"))
    if failure:
        check_keys(failure, "failure")
    else:
        assert not open_blocks, "a block was left open"
    usages = [chunk["usage"] for chunk in chunks if chunk["type"] == "usage"]
    assert len(usages) <= 1
    for usage in usages:
        check_keys(usage, "counts")
    reply = {
        "finish": reason["kind"],
        "failure": failure,
        "code": failure.get("code"),
        "retryAfterMs": failure.get("providerRetryAfterMs"),
        "usage": usages[0] if usages else None,
        "blocks": blocks,
        "toolCalls": [b for b in blocks if b["type"] == "tool-call" and reason["kind"] in ("stop", "tool-calls")],
        "replayState": chunks[-1].get("replayState"),
    }
    for kind in ("text", "reasoning"):
        reply[kind] = "".join(chunk["text"] for chunk in chunks if chunk["type"] == f"{kind}-delta")
        assert failure or reply[kind] == "".join(block["text"] for block in blocks if block["type"] == kind)
    return reply


def check_case(reply, expect):
    for name in expect.keys() - {"toolCalls", "usage"}:
        assert reply[name] == expect[name], name
    counts = {name: count for name, count in (reply["usage"] or {}).items() if count and name != "totalTokens"}
    assert counts == (expect["usage"] or {})
    calls = reply["toolCalls"]
    assert len({call["id"] for call in calls}) == len(calls)
    for call, wanted in zip(calls, expect["toolCalls"], strict=True):
        got = call | {"arguments": json.loads(call["arguments"])}
        assert {name: got[name] for name in wanted} == wanted


class Host:
    def __init__(self, socket_path):
        self._path = socket_path

    def connect(self):
        sock = socket.socket(socket.AF_UNIX)
        sock.connect(self._path)
        sock.settimeout(30)
        return sock

    def send(self, path, body=None, method="POST", **headers):
        """Returns once the response's head has come. Closing the response cancels the call."""
        connection = http.client.HTTPConnection("localhost")
        connection.sock = self.connect()
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        sent = {"content-type": "application/json", "connection": "close"}
        connection.request(method, path, data, sent | {name.replace("_", "-"): v for name, v in headers.items()})
        return connection.getresponse()

    def catalog(self):
        response = self.send("/catalog", {})
        assert response.status == 200
        catalog = json.load(response)
        check_keys(catalog, "catalog")
        for model in catalog["models"]:
            check_keys(model, "model")
        assert response.getheader("x-native-provider-instance") == catalog["instanceId"]
        return catalog

    def begin(self, text, provider="p", model="m", **fields):
        """Start a call; give the result to `finish`."""
        response = self.send("/generate", request(text, provider, model, **fields))
        assert response.status == 200, response.read()
        return response

    def finish(self, response):
        return read_reply(response.read())

    def generate(self, text, provider="p", model="m", **fields):
        return self.finish(self.begin(text, provider, model, **fields))

    def refusal(self, body, path="/generate", **options):
        """The status, and the body's `code` and `error`."""
        response = self.send(path, body, **options)
        refusal = json.load(response)
        return response.status, refusal["code"], refusal["error"]

import http.client
import json
import subprocess

import pytest

from tests.support.host import http_request, read_reply, request

GOOD = request("tokens=2")


def responses(sock):
    """Read responses one after another from a raw connection."""
    file = sock.makefile("rb")
    while line := file.readline():
        status, headers, body = int(line.split()[1]), http.client.parse_headers(file), b""
        if headers["transfer-encoding"]:
            while size := int(file.readline(), 16):
                body += file.read(size + 2)[:-2]
            file.readline()
        elif status != 100:
            body = file.read(int(headers["content-length"] or -1))
        yield status, body


def test_catalog_then_a_reply(served):
    catalog = served.host.catalog()
    assert catalog["models"] == [{"providerId": "p", "model": "m", "name": "m", "providerName": "p"}]
    response = served.host.begin("tokens=3", instanceId=catalog["instanceId"])
    assert response.getheader("content-type") == "application/x-ndjson"
    assert response.getheader("x-native-provider-instance") == catalog["instanceId"]
    reply = served.host.finish(response)
    assert (reply["text"], reply["usage"]) == (" word" * 3, {"inputTokens": 9, "outputTokens": 3})


def test_refusals(served, endpoint):
    for expected, body, options in [
        ((400, "INVALID_REQUEST"), GOOD | {"sessionId": "s"}, {}),
        ((400, "INVALID_REQUEST"), {"keys": True}, {"path": "/catalog"}),
        ((404, "UNKNOWN_OPERATION"), {}, {"path": "/sessions"}),
        ((404, "UNKNOWN_OPERATION"), None, {"method": "GET"}),
        ((409, "STALE_INSTANCE"), GOOD | {"instanceId": "old"}, {}),
        ((413, "REQUEST_TOO_LARGE"), b"{}", {"content_length": str(1 << 30)}),
        ((413, "REQUEST_TOO_LARGE"), b" " * (33 << 20), {}),
        ((415, "UNSUPPORTED_MEDIA_TYPE"), GOOD, {"content_type": "text/plain"}),
        ((415, "UNSUPPORTED_MEDIA_TYPE"), GOOD, {"content_encoding": "gzip"}),
        ((422, "UNKNOWN_MODEL"), GOOD | {"model": "M"}, {}),
        ((422, "UNKNOWN_PROVIDER"), GOOD | {"provider": "absent"}, {}),
        ((431, "REQUEST_TOO_LARGE"), GOOD, {"cookie": "x" * 70_000}),
    ]:
        assert served.host.refusal(body, **options)[:2] == expected
    assert not endpoint.requests
    assert served.host.send("/generate", GOOD, content_type="application/json; charset=UTF-8").status == 200


def test_keep_alive_and_pipelining(served):
    with served.host.connect() as sock:
        answers = responses(sock)
        sock.sendall(http_request("/generate", request("tokens=3 pace=30 word=a")) + http_request("/catalog", {}))
        assert read_reply(next(answers)[1])["text"] == " a a a"
        assert next(answers)[0] == 200
        sock.sendall(http_request("/generate", b"{") + http_request("/generate", GOOD, "Connection: close"))
        assert [status for status, _ in answers] == [400, 200]


def test_a_large_pipelined_request_does_not_cancel_the_one_before(served):
    first, second = request("tokens=3 pace=100 word=a"), request("x" * 3_000_000 + " tokens=1")
    with served.host.connect() as sock:
        sock.sendall(http_request("/generate", first) + http_request("/generate", second, "Connection: close"))
        assert [read_reply(body)["text"] for _, body in responses(sock)] == [" a a a", " word"]


def test_a_chunked_body_after_100_continue(served):
    body = json.dumps(GOOD).encode()
    with served.host.connect() as sock:
        answers = responses(sock)
        sock.sendall(
            b"POST /generate HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
            b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
        )
        assert next(answers)[0] == 100
        for byte in b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b"")):
            sock.sendall(bytes([byte]))
        assert read_reply(next(answers)[1])["finish"] == "stop"


def test_http_1_0(served):
    with served.host.connect() as sock:
        sock.sendall(http_request("/generate", GOOD).replace(b"HTTP/1.1", b"HTTP/1.0"))
        assert read_reply(next(responses(sock))[1])["finish"] == "stop"


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"GARBAGE\r\n\r\n", 400),
        (b"POST /catalog HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /catalog HTTP/1.1\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\nX: " + b"x" * 500_000, 431),
        (
            b"POST /generate HTTP/1.1\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"
            + (b"100000\r\n" + b" " * 0x100000 + b"\r\n") * 33,
            413,
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_broken_http_is_refused_and_the_daemon_goes_on(served, data, status):
    with served.host.connect() as sock:
        sock.sendall(data)
        assert [status for status, _ in responses(sock)] == [status]
    assert served.host.generate("Hello")["finish"] == "stop"


def test_curl(served):
    command = ["curl", "-sSN", "--unix-socket", served.socket, "-H", "content-type: application/json"]
    body = json.dumps(request("x" * 2_000_000 + " tokens=2")).encode()  # large enough for curl to expect a 100
    done = subprocess.run(
        [*command, "--data-binary", "@-", "http://localhost/generate"], input=body, capture_output=True
    )
    assert read_reply(done.stdout)["text"] == " word word"


def test_health(served):
    response = served.host.send("/health", method="GET")
    health = json.load(response)
    assert (response.status, health["success"], health["enabled"], health["ready"]) == (200, True, True, True)
    assert [(service["name"], service["state"]) for service in health["services"]] == [
        ("provider:p", "ready"),
        ("dsh", "off"),
        ("ledger", "ready"),
    ]


def test_health_with_nothing_to_serve(bridge):
    assert bridge.start().host.refusal(None, "/health", method="GET")[:2] == (503, "CORDIS_UNAVAILABLE")
    assert bridge.host.catalog()["models"] == []

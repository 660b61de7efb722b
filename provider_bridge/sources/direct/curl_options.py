"""How libcurl is set up for a request, and what its errors mean."""

import ipaddress
import os
import ssl
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import pycurl

from provider_bridge import __version__
from provider_bridge.protocol.failures import Failure
from provider_bridge.protocol.limits import MIB

EXPANDED_BYTES = 16 * MIB  # the most that one read of a compressed reply may grow to

_CAUSES = {
    pycurl.E_COULDNT_RESOLVE_PROXY: "the proxy's name could not be resolved",
    pycurl.E_COULDNT_RESOLVE_HOST: "its host name could not be resolved",
    pycurl.E_COULDNT_CONNECT: "nothing accepted the connection",
    pycurl.E_OPERATION_TIMEDOUT: "connecting took too long",
    pycurl.E_SSL_CONNECT_ERROR: "the TLS handshake failed",
    pycurl.E_PEER_FAILED_VERIFICATION: "its certificate is not trusted (SSL_CERT_FILE can name a private CA)",
    pycurl.E_SSL_CACERT_BADFILE: "the CA certificates could not be read",
    pycurl.E_URL_MALFORMAT: "baseURL is not a valid URL",
    pycurl.E_UNSUPPORTED_PROTOCOL: "it did not answer in HTTP",
    pycurl.E_BAD_CONTENT_ENCODING: "its reply could not be decompressed",
    pycurl.E_WRITE_ERROR: f"its compressed reply expands to over {EXPANDED_BYTES // MIB} MiB at once",
}


class Handle:
    """A libcurl handle for one URL and set of headers. Setting one up costs a tenth of a call, so it is used again."""

    def __init__(self, url: str, headers: Sequence[bytes]) -> None:
        self.target = url, headers
        self.head, self.body = bytearray(), bytearray()  # of the response; libcurl fills them without running Python
        self.curl = pycurl.Curl()
        for option, value in _options(url):
            self.curl.setopt(option, value)
        # Compression would hold tokens back.
        self.curl.setopt(pycurl.HTTPHEADER, [*headers, b"accept-encoding: identity", b"Expect:"])
        self.curl.setopt(pycurl.HEADERFUNCTION, self.head.extend)
        self.curl.setopt(pycurl.WRITEFUNCTION, self.body.extend)

    def clear(self) -> None:
        self.head.clear()
        self.body.clear()
        self.curl.setopt(pycurl.POSTFIELDS, b"")
        self.curl.setopt(pycurl.FRESH_CONNECT, 0)
        self.curl.unsetopt(pycurl.SOCKOPTFUNCTION)
        self.curl.unsetopt(pycurl.PREREQFUNCTION)


def upload_buffer_size(body: bytes | None) -> int:
    """Room for the head and the body, up to a limit. A call holds this buffer until its reply ends."""
    return min(1 << (len(body or b"") + 4096).bit_length(), 256 * 1024)


def transport_failure(error: int) -> Failure:
    """The message is our own, because libcurl's may quote the URL or a proxy's password."""
    cause = _CAUSES.get(error, "the connection broke")
    return Failure(f"The provider could not be reached: {cause} (libcurl error {error}).", "TRANSPORT")


@lru_cache(maxsize=256)
def host_of(url: str) -> str:
    """The host and port, without any user name or password."""
    return urlsplit(url).netloc.rpartition("@")[2]


@lru_cache(maxsize=256)
def _options(url: str) -> list[tuple[int, Any]]:
    options: list[tuple[int, Any]] = [
        (pycurl.URL, url.encode()),
        (pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS),
        # A connection to each call, so that closing it cancels the call and not reading it holds the provider back.
        (pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1),
        (pycurl.USERAGENT, f"provider-bridge/{__version__}"),
        (pycurl.CONNECTTIMEOUT, 30),
        (pycurl.TCP_KEEPALIVE, 1),
        (pycurl.NOSIGNAL, 1),
        (pycurl.BUFFERSIZE, 256 * 1024),
    ]
    address = urlsplit(url)
    if _is_loopback(address.hostname or ""):
        options.append((pycurl.PROXY, ""))
    elif address.scheme == "http" and "http_proxy" not in os.environ and (proxy := os.environ.get("HTTP_PROXY")):
        options.append((pycurl.PROXY, os.fsencode(proxy)))  # the one proxy variable that libcurl does not read itself
    # The wheel's libcurl was built elsewhere; Python's OpenSSL knows this system's store and SSL_CERT_FILE.
    store = ssl.get_default_verify_paths()
    if store.cafile:
        options += [(pycurl.CAINFO, os.fsencode(store.cafile)), (pycurl.PROXY_CAINFO, os.fsencode(store.cafile))]
    if store.capath and (not store.cafile or "SSL_CERT_DIR" in os.environ):
        options.append((pycurl.CAPATH, os.fsencode(store.capath)))
    return options


def _is_loopback(host: str) -> bool:
    host = host.rstrip(".")
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified

"""How a route reaches its endpoint: the URL and the headers."""

import re
from urllib.parse import urlsplit

from provider_bridge.apis import Outbound
from provider_bridge.settings.values import Value

_HEADER_NAME = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"
_TRANSPORT_HEADERS = (
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "transfer-encoding",
    "upgrade",
)


def base_url(value: Value, api: Outbound) -> str | None:
    text = value.text()
    if not text:
        return None
    if not re.fullmatch(r"[!-~]+", text) or re.search(r"[#\\{}<>\"]", text):
        raise value.error("must be a plain URL: percent-encode spaces and other characters; variables are not expanded")
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise value.error("must be an http:// or https:// URL with a host, such as http://127.0.0.1:11434/v1")
    if "@" in url.netloc:
        raise value.error("must not hold a user name or password; use apiKeyEnv, or an Authorization header")
    try:
        return url._replace(path=api.base_path(url.path.rstrip("/"))).geturl()
    except ValueError as error:
        raise value.error(str(error)) from None


def headers(value: Value) -> dict[str, str]:
    """Checked so that no name or value can start another header."""
    found: dict[str, str] = {}
    for name, entry in value.mapping().items():
        # A name that is wrong or stands alone may be half of a pasted header, so its message leaves the name out.
        unnamed = Value(entry.origin, value.path)
        if not re.fullmatch(_HEADER_NAME, name):
            raise unnamed.error("has a name that HTTP does not allow; write each header as `Name: value`")
        if not (text := entry.text()):
            raise unnamed.error("has a header with no value; write each header as `Name: value`")
        if name.lower() in _TRANSPORT_HEADERS:
            raise entry.error("is set by the daemon itself; remove it")
        if name.lower() in map(str.lower, found):
            raise entry.error("is repeated, since the case of a header's name means nothing; keep one")
        if not text.isascii():
            raise entry.error("must be ASCII text")
        found[name] = text
    return found


def key_header(value: Value) -> str | None:
    name = value.label()
    if name and (not re.fullmatch(_HEADER_NAME, name) or name.lower() in _TRANSPORT_HEADERS):
        raise value.error("must be the name of the header that takes the key, such as api-key")
    return name and name.lower()

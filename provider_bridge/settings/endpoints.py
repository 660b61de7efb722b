"""How a route reaches its endpoint: the URL, the extra headers, and what the endpoint is known to need."""

import re
from urllib.parse import urlsplit

from provider_bridge.apis.routes import Compat
from provider_bridge.settings.values import Value

DEEPSEEK_COMPAT = Compat(thinking_format="deepseek", requires_reasoning_content_on_assistant_messages=True)

_OPENAI_DOMAINS = (".api.openai.com", ".openai.azure.com", ".cognitiveservices.azure.com")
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


def base_url(value: Value) -> str | None:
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
    path = url.path.rstrip("/")
    if path.endswith("/chat/completions"):
        raise value.error("must end before /chat/completions, which is added to it")
    return url._replace(path=path).geturl()


def headers(value: Value) -> dict[str, str]:
    """Checked so that no name or value can start another header."""
    found: dict[str, str] = {}
    for name, entry in value.mapping().items():
        # A name that is wrong or stands alone may be half of a pasted header, so its message leaves the name out.
        unnamed = Value(entry.origin, value.path)
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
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


def is_openai(url: str) -> bool:
    return f".{urlsplit(url).hostname}".endswith(_OPENAI_DOMAINS)


def usual_compat(url: str) -> Compat:
    if is_openai(url):
        return Compat(max_tokens_field="max_completion_tokens")
    if f".{urlsplit(url).hostname}".endswith(".deepseek.com"):
        return DEEPSEEK_COMPAT
    return Compat()

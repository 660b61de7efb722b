"""What looks like a secret. People paste keys in the wrong place, and a message must not repeat one."""

import re
from urllib.parse import urlsplit

from provider_bridge.protocol.records import printable

MASK = "***"

_VENDOR = r"(?<![A-Za-z0-9])(?:c?sk[-_]|gsk_|hf_|xai-|pplx-|nvapi-|gh[po]_|github_pat_|fw_|r8_|AIza|eyJ)"
_VENDOR_KEY = rf"{_VENDOR}[\w-]*[A-Za-z0-9]{{16}}"
_SUSPECT = "|".join(
    (
        _VENDOR_KEY,
        r"(?<![A-Za-z0-9])sk-",
        r"(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{20}",  # a long run of letters and digits
        r"(?:[A-Z]{1,3}[a-z]{1,2}){6}",  # more changes of case than words have
        r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-",  # a UUID
    )
)


def is_key(text: str) -> bool:
    """Whether the text surely holds a vendor's key, so that it cannot be meant as a name."""
    return len(text) > 16 and re.search(_VENDOR_KEY, text) is not None


def may_be_key(text: str) -> bool:
    return re.search(_SUSPECT, text) is not None


def masked(text: str) -> str:
    """The text, safe to print, without any word that may be a key."""
    return printable(re.sub(r"[\w.+=-]+", lambda word: MASK if may_be_key(word[0]) else word[0], text))


def masked_url(url: str) -> str:
    """Some gateways take their key in the query or the path."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{masked(parts.netloc + parts.path)}" + (f"?{MASK}" if parts.query else "")

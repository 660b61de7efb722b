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
_KEY_NAME = r"[A-Z0-9_]*(?:KEY|TOKEN|SECRET)[0-9_]{0,3}"  # a variable's name, even a long one with no underscore


def is_key(text: str) -> bool:
    """Whether the text surely holds a vendor's key, so that it cannot be meant as a name."""
    return len(text) > 16 and re.search(_VENDOR_KEY, text) is not None


def may_be_key(text: str) -> bool:
    return re.search(_SUSPECT, text) is not None and not re.fullmatch(_KEY_NAME, text)


def masked(text: str) -> str:
    """The text, safe to print, without any word that may be a key."""
    return printable(re.sub(r"[\w.+=-]+", lambda word: MASK if may_be_key(word[0]) else word[0], text))


def masked_model(name: str) -> str:
    """An id such as owner/name is no key, even if its name is a long run of letters and digits."""
    is_owned = re.fullmatch(r"[A-Za-z0-9._-]{2,19}/[\w./:-]+", name) and not may_be_key(name.partition("/")[0])
    return printable(name) if is_owned and not is_key(name) else masked(name)


def masked_url(url: str) -> str:
    """Some gateways take their key in the query or the path."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{masked(parts.netloc + parts.path)}" + (f"?{MASK}" if parts.query else "")

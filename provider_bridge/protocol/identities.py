"""How providers and apps are named outside the catalog."""

from functools import lru_cache
from urllib.parse import quote

USAGE_PREFIX = "dsh-native:"
_APP_CHARACTERS = 64


def _encoded(name: str) -> str:
    return quote(name, safe="!*'()")  # as JavaScript's encodeURIComponent


@lru_cache(256)
def usage_id(provider: str) -> str:
    """The provider in the ledger and in tariffs."""
    return USAGE_PREFIX + _encoded(provider)


def app_name(name: str) -> str | None:
    """The name as it is stored: printable and short."""
    return "".join(filter(str.isprintable, name.strip()[:_APP_CHARACTERS])).strip() or None


def native_id(provider: str, model: str) -> str:
    """The model on a Cordis host's `dsh-native` route."""
    return f"native:{_encoded(provider)}:{_encoded(model)}"

"""Addressing a route: its URLs, its headers and its key."""

import re
from collections.abc import Hashable, Iterator, Mapping
from urllib.parse import parse_qsl, urlsplit

from provider_bridge import apis
from provider_bridge.apis.routes import LIST_HEADERS, Route
from provider_bridge.errors import SettingsError
from provider_bridge.protocol.failures import failed
from provider_bridge.settings import paths
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.masking import may_be_key

# Portkey is a gateway, whose name is in each of its headers.
_CREDENTIAL_NAME = re.compile(r"(?<!port)key|token|auth|secret|cookie|password", re.IGNORECASE)


class Endpoint:
    """A route with its key. Raises CallFailed if the key cannot be used."""

    def __init__(self, route: Route, keys: Keys) -> None:
        self.route = route
        self.key = _read_key(route, keys) if route.api_key_env else None
        self._headers = self._header_lines({})
        self.secrets = self._find_secrets()
        self.host = urlsplit(route.base_url).netloc.lower()

    def url(self, operation: str) -> str:
        """Both the base URL and the operation may have a query."""
        base, _, query = self.route.base_url.partition("?")
        return f"{base}/{operation}{'&' if '?' in operation else '?'}{query}" if query else f"{base}/{operation}"

    def headers(self, for_request: Mapping[str, str]) -> list[bytes]:
        return self._header_lines(for_request) if for_request else self._headers

    def _header_lines(self, for_request: Mapping[str, str]) -> list[bytes]:
        api, key_header = apis.outbound(self.route.api), self.route.api_key_header
        headers = {"content-type": "application/json", **api.headers(None if key_header else self.key), **for_request}
        if key_header and self.key:
            headers[key_header] = self.key
        for name, value in self.route.headers.items():
            if (name := name.lower()) in LIST_HEADERS and value and name in headers:
                value = ",".join(dict.fromkeys(item.strip() for item in f"{headers[name]},{value}".split(",")))
            headers[name] = value
        return [f"{name}: {value}".encode() for name, value in headers.items()]

    def _find_secrets(self) -> list[str]:
        """What an error must never show. Other headers, such as an app's name, stay readable."""
        named = [*self.route.headers.items(), *parse_qsl(self.route.base_url.partition("?")[2])]
        named += _strings("", self.route.extra_body)
        values = [value for name, value in named if _CREDENTIAL_NAME.search(name) or may_be_key(value)]
        values += filter(may_be_key, urlsplit(self.route.base_url).path.split("/"))
        return [value.split()[-1] for value in (self.key, *values) if value and value.strip()]


def revision_of(route: Route, key: str | None) -> Hashable:
    return route.api, route.base_url, route.api_key_header, frozenset(route.headers.items()), key


def _strings(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Each string at any depth, with the name of its field."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for field, inner in value.items():
            yield from _strings(field, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(name, inner)


def _read_key(route: Route, keys: Keys) -> str:
    variable = route.api_key_env
    try:
        key = keys.to_send(route)
    except SettingsError as error:
        raise failed("MISSING_CREDENTIAL", str(error)) from None
    if not key:
        raise failed("MISSING_CREDENTIAL", f"The key {variable} is not set. Add it to {paths.keys_file()}.")
    if key.lower().startswith("bearer "):
        raise failed("INVALID_CREDENTIAL", f"The key {variable} starts with `Bearer`. Leave that word out.")
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise failed("INVALID_CREDENTIAL", f"The key {variable} holds characters that cannot go in a header.")
    return key

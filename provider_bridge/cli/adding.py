"""The steps of `add`: the route, its key, and a first look at its models."""

import os
import re
import sys
from itertools import chain, count
from typing import NamedTuple
from urllib.parse import urlsplit

import click
import trio

from provider_bridge import apis
from provider_bridge.apis.routes import DEFAULT_API, Route
from provider_bridge.errors import BridgeError, SettingsError
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.records import printable
from provider_bridge.settings import deepseek, endpoints
from provider_bridge.settings.draft import Draft
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.masking import masked_url, may_be_key
from provider_bridge.settings.presets import PRESETS, Preset, preset_name
from provider_bridge.settings.values import Value
from provider_bridge.sources.direct.discovery import list_models, running_transport
from provider_bridge.sources.direct.endpoint import Endpoint

_LONGEST_KEY = 16_384
_NO_LIST = ("HTTP_404", "HTTP_405", "MALFORMED_RESPONSE")


class NewKey(NamedTuple):
    name: str
    value: str


class NewRoute:
    """The route being added: a preset, or any name with a URL."""

    def __init__(self, draft: Draft, name: str, url: str | None, api: str | None, models: tuple[str, ...]) -> None:
        known = preset_name(name)
        if may_be_key(name) or not (known or re.fullmatch(r"[A-Za-z][A-Za-z0-9._-]{0,63}", name)):
            raise click.UsageError("NAME is a short name for the provider, of letters, digits, dots and dashes.")
        self.name = known or name
        if self.name in draft.declared or self.name in draft.settings.routes:
            raise BridgeError(
                f"{draft.config_file} already has {self.name}. Change its key in {draft.keys_file}, "
                f"or first run: provider-bridge remove {self.name}"
            )
        if not known and not url:
            # No "did you mean": the nearest to grok is groq, which would then be given xAI's key.
            raise click.UsageError(f"{name} needs --url. These do not: {', '.join(PRESETS)}.")

        own_key = re.sub(r"\W", "_", name.upper()) + "_API_KEY"
        self.preset = PRESETS[known] if known else Preset(name, "", own_key)
        self._draft, self._models = draft, models
        self._api = api or self.preset.api
        if self._api not in apis.APIS:
            raise click.UsageError(f"--api must be one of {', '.join(apis.APIS)}.")
        self._url = self._checked_url(url or self.preset.url)
        self._is_vendor = self.preset.is_hosted and _origin(self._url) == _origin(self.preset.url)

    def ask_for_key(self, wanted: bool | None) -> NewKey | None:
        """`wanted` is None unless the user said whether there is one."""
        if wanted is False or (wanted is None and self.preset.url and not self.preset.is_hosted):
            return None
        existing, required = self._existing_key(), wanted or self._is_vendor
        if sys.stdin is None or sys.stdin.isatty():
            default = (
                f" (Enter for your {self.preset.key_name})" if existing else "" if required else " (Enter for none)"
            )
            prompt = f"API key for {urlsplit(self._url).netloc}{default}"
            key = click.prompt(prompt, default="", show_default=False, hide_input=True, err=True).strip()
        else:
            key = sys.stdin.buffer.read(_LONGEST_KEY + 1).decode("utf-8-sig", errors="replace").strip()
        if len(key) > _LONGEST_KEY or not re.fullmatch(r"[!-~]*", key) or re.match(r"[\"']|\w+_KEY=", key):
            raise BridgeError("That is not a key. Give only the key itself, with no name, quotes or spaces.")
        if not key and existing:
            click.echo(f"Using your {self.preset.key_name}.", err=True)
        if key := key or existing or "":
            return NewKey(self._free_name(key), key)
        if required:
            raise BridgeError("No key was given. Type it when asked, or pipe it to standard input.")
        return None

    def put_in_draft(self, key: NewKey | None) -> Route:
        entry: dict[str, object] = {"displayName": self.preset.display_name, "api": self._api, "baseURL": self._url}
        if self.name == deepseek.ROUTE and self._api == DEFAULT_API:  # its list of models omits limits and efforts
            entry = deepseek.declared_route(Value("--url", ("baseURL",), self._url))
            del entry["apiKeyEnv"]
        entry |= {"apiKeyEnv": key.name} if key else {}
        entry |= {"models": [{"id": model} for model in self._models]} if self._models else {"discover": True}
        return self._draft.set_route(self.name, entry)

    def try_out(self, key: NewKey | None) -> list[str]:
        """Leaves the route in the draft, and returns the ids of its models."""
        try:
            return self._list_models(key)
        except CallFailed as error:
            failure, url = error, masked_url(self._url)
        if failure.code in _NO_LIST:
            if self._models:
                return list(self._models)
            base, mark, query = self._url.partition("?")
            if (with_v1 := self._checked_url(f"{base.removesuffix('/v1')}/v1{mark}{query}")) != self._url:
                self._url = with_v1  # the commonest mistake in a base URL
                return self.try_out(key)
        advice = ""
        if failure.code in _NO_LIST:
            advice = "Check --url and --api. If it has no list of models, name them with --model. "
        elif failure.code == "AUTH" and not key:
            advice = "To give it a key, add --ask-key. "
        elif failure.code == "TRANSPORT" and self._url == self.preset.url and not self.preset.is_hosted:
            advice = f"Start {self.preset.display_name}, or give its address with --url. "
        raise BridgeError(printable(f"{url}: {failure}") + f"\n{advice}Nothing was changed.")

    def sample(self, models: list[str]) -> str:
        cheap = [model for model in models if self.preset.sample and re.search(self.preset.sample, model)]
        return min(cheap, key=len) if cheap else models[0]

    def _list_models(self, key: NewKey | None) -> list[str]:
        route = self.put_in_draft(key)
        endpoint = Endpoint(route, Keys(unsaved={key.name: key.value} if key else {}))

        async def ask() -> list[str] | CallFailed:
            async with running_transport() as transport:
                try:
                    return [model.id for model in await list_models(transport, endpoint)]
                except CallFailed as error:
                    return error  # a nursery would wrap it in a group

        if isinstance(listed := trio.run(ask), CallFailed):
            raise listed
        return list(dict.fromkeys([*(model.id for model in route.models), *(listed if route.discover else ())]))

    def _checked_url(self, url: str) -> str:
        try:
            checked = endpoints.base_url(Value("--url", ("baseURL",), url), apis.outbound(self._api))
        except SettingsError as error:
            raise click.UsageError(str(error)) from None
        if not checked:
            raise click.UsageError("--url is empty.")
        return checked

    def _existing_key(self) -> str | None:
        """The vendor's own variable, unless there is any sign that it holds the key of some other host."""
        name = self.preset.key_name
        routes, users = self._draft.settings.routes, self._draft.users_of(name)
        is_redirected = any(os.environ.get(name.replace("API_KEY", end)) for end in ("BASE_URL", "API_BASE"))
        is_used_elsewhere = any(
            user not in routes or _origin(routes[user].base_url) != _origin(self._url) for user in users
        )
        return Keys().get(name) if self._is_vendor and not is_redirected and not is_used_elsewhere else None

    def _free_name(self, key: str) -> str:
        """A variable name for the key that overwrites no other key, and that no other route or preset would read."""
        own = self.preset.key_name
        vendors = {preset.key_name for preset in PRESETS.values() if preset.is_hosted and not self._is_vendor}
        names = chain([own], (own.replace("_API_KEY", f"_{number}_API_KEY") for number in count(2)))
        saved, users_of = self._draft.saved_keys, self._draft.users_of
        return next(n for n in names if n not in vendors and (saved[n] == key if n in saved else not users_of(n)))


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc

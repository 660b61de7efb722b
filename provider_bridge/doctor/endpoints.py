"""Trying each direct route's endpoint by listing its models, which costs no tokens."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import trio
from msgspec.structs import replace

from provider_bridge import apis
from provider_bridge.apis.routes import Route
from provider_bridge.findings import Finding, edit, edit_private, fault, ok, warning
from provider_bridge.protocol.catalog import DEFAULT_TAG
from provider_bridge.protocol.failures import CallFailed, Failure
from provider_bridge.service.target import Target
from provider_bridge.settings import paths
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.masking import masked_model, masked_url
from provider_bridge.sources.direct.discovery import running_transport
from provider_bridge.sources.direct.recognition import Survey, presumed, survey

_NO_SUCH_OPERATION = (400, 404, 405, 501)


class Answer(NamedTuple):
    listed: Survey | Failure
    lacks_v1: bool = False  # the API is at the base URL with /v1 added


async def ask_all(routes: list[Route], keys: Keys) -> dict[str, Answer]:
    """Asks concurrently, and returns each answer by its route's id. A route with no usable key is left out."""
    answers: dict[str, Answer] = {}

    async def try_route(route: Route) -> Survey | Failure:
        try:
            return await survey(transport, replace(route, discover=True), keys)
        except CallFailed as error:
            return error.failure

    async def ask(route: Route) -> None:
        listed = await try_route(route)
        base, mark, query = route.base_url.partition("?")
        if _has_no_list(listed) and not base.endswith("/v1"):
            with_v1 = await try_route(replace(route, base_url=f"{base}/v1{mark}{query}"))
            answers[route.id] = Answer(listed, lacks_v1=isinstance(with_v1, Survey) or with_v1.code == "AUTH")
        elif isinstance(listed, Survey) or not listed.code.endswith("_CREDENTIAL"):
            answers[route.id] = Answer(listed)

    async with running_transport() as transport, trio.open_nursery() as asking:
        for route in routes:
            asking.start_soon(ask, route)
    return answers


def judge(name: str, route: Route, answer: Answer, target: Target, answered_call: str | None) -> Finding:
    """`answered_call` is the model that has just answered a call, which proves more than the list can."""
    url, listed, editing = masked_url(route.base_url), answer.listed, edit(target.config_path)
    if isinstance(listed, Survey):
        return _judge_list(name, route, listed, target, answered_call)
    if answer.lacks_v1 and not answered_call:
        return fault(name, f"baseURL lacks /v1: {url} has no API, but one answers with /v1 after that path.", editing)
    if _has_no_list(listed):
        message = f"{url} answers, but has no list of models"
        if route.discover:
            return fault(name, f"{message}, which `discover` needs. Check baseURL, or list them.", editing)
        if answered_call:
            return ok(name, f"{message}.")
        message += f" (HTTP {listed.status})" if listed.status else ""
        return warning(name, f"{message}, so only a call can prove baseURL and the key.", _calling(target))
    # A key that may not list models may still call them.
    report = warning if listed.code == "RATE_LIMIT" or (listed.status == 403 and not route.discover) else fault
    return report(name, f"{url}: {listed.message} ({listed.code})", fix_for(listed.code, route, target))


def fix_for(code: str, route: Route, target: Target) -> str:
    is_about_key = code in ("AUTH", "QUOTA") and route.api_key_env
    return edit_private(paths.keys_file()) if is_about_key else edit(target.config_path)


def _judge_list(name: str, route: Route, found: Survey, target: Target, answered_call: str | None) -> Finding:
    url, listed = masked_url(route.base_url), {model.id for model in found.models}
    # Ollama lists llama3.2 as llama3.2:latest, and Gemini puts models/ before an id.
    known = {*listed, *(model.removesuffix(DEFAULT_TAG).removeprefix("models/") for model in listed), answered_call}
    missing = [masked_model(model.id) for model in route.models if model.id not in known]
    if not missing:
        return ok(name, f"{url} answers. Models listed: {len(listed):,}.")
    if server := _server(found):
        pulling = " && ".join(shlex.join(server.install_command(model)) for model in missing)
        return fault(name, f"{url} has not pulled {', '.join(missing)}. Pull it, or correct its id.", pulling)
    message = f"{url} answers, but does not list {', '.join(missing)}."
    if not (listed or answered_call):
        return fault(name, f"{message} It has no model at all: load one there.", edit(target.config_path))
    # Other servers take aliases that they do not list, and llama.cpp takes any name.
    if len(missing) == len(route.models):
        return warning(name, f"{message} A call shows whether it is served all the same.", _calling(target))
    return warning(name, message, edit(target.config_path))


def judge_api(name: str, route: Route, answer: Answer, target: Target) -> Iterator[Finding]:
    """Whether the daemon will call a server that has an API of its own in that API."""
    found = answer.listed
    if not isinstance(found, Survey) or not (server := _server(found)) or not found.models:
        return
    risk = "so a prompt that is too long may be cut without an error"
    if found.is_ruled_out:
        message = f"It looks like {server.NAME}, but its own API does not answer there, {risk}. Call it directly."
        yield warning(name, message, edit(target.config_path))
    elif not (route.discover or apis.server(route.api) or presumed(route)):
        message = f"It is {server.NAME}, which its settings do not show, {risk}. Add `discover: true`."
        yield warning(name, message, edit(target.config_path))


def _server(found: Survey) -> apis.Server | None:
    return apis.server((presumed(found.route, found.models) or found.route).api)


def _has_no_list(listed: Survey | Failure) -> bool:
    if isinstance(listed, Survey) or listed.code in ("AUTH", "QUOTA"):  # some providers refuse a key with 400
        return False
    return listed.status in _NO_SUCH_OPERATION or listed.code == "MALFORMED_RESPONSE"


def _calling(target: Target) -> str:
    return target.command("doctor", "--call")

"""Finds the model that a command names, or explains why it is not available."""

import time

from provider_bridge.cli import notices
from provider_bridge.client.blocking import BlockingClient
from provider_bridge.errors import BridgeError, SettingsError
from provider_bridge.protocol.catalog import DEFAULT_TAG, Model
from provider_bridge.protocol.health import EDIT_REJECTED, LISTING, PROVIDER_PREFIX, Health, Service
from provider_bridge.protocol.records import printable
from provider_bridge.settings import variables
from provider_bridge.settings.load import load_settings
from provider_bridge.settings.schema import DefaultModel
from provider_bridge.settings.values import Value

_CHOICES_SHOWN = 30
_LISTING_SECONDS = 12  # a little longer than the daemon waits for a provider's list


def choose_model(client: BlockingClient, named: str | None, config: str | None, socket: str | None) -> Model:
    """A name without its provider or model is completed only when every list that could hold a match is known."""
    wanted = DefaultModel(None, named) if named else _default_model(client, config, socket)

    def named_in_full(models: list[Model]) -> Model | None:
        if not named:
            return next(iter(wanted.among(models)), None) if wanted.route and wanted.model else None
        return next((model for name in (named, named + DEFAULT_TAG) for model in models if model.id == name), None)

    if model := named_in_full(client.catalog().models):
        return model
    health = health_once_listed(client)
    models = client.catalog().models
    if model := named_in_full(models):
        return model
    matches = wanted.among(models)
    if not named and (len(matches) != 1 or len(models) > 1):  # with one model, no config file would choose another
        notices.warn_if_service_reads_another(config)

    unknown = _unknown_lists(health)
    if wanted.route:
        owners = {PROVIDER_PREFIX + wanted.route} & {service.name for service in health.services}
    else:
        owners = {s.name for s in health.services if s.could_own(wanted.name)}
    if len(matches) == 1:
        own = PROVIDER_PREFIX + matches[0].provider_id
        rivals = [s for s in unknown if (s.name != own if wanted.model else s.name == own or not wanted.route)]
        if not rivals:
            return matches[0]
        headline = f"Some models are not known, so {wanted.name or 'the only model'} may not mean {matches[0].id}."
        raise _refusal(headline, rivals, matches)
    if matches:
        raise _refusal("There are several models.", [], matches)

    causes = [s for s in health.services if s.name in owners and s.state != "ready"] if owners else unknown
    causes += [service for service in health.services if service.code == EDIT_REJECTED]
    if not models and not causes and health.error:
        raise BridgeError(health.error)
    if named:
        headline = f"{named} is not being served." if causes else f"No model is called {named}."
    else:
        headline = f"The default in the settings, {wanted.name}, is not being served."
    raise _refusal(headline if wanted.name else "No model is available.", causes, models)


def health_once_listed(client: BlockingClient) -> Health:
    """The daemon's health, once no provider is still listing its models or the wait has run out."""
    deadline = time.monotonic() + _LISTING_SECONDS
    while True:
        health = client.health()
        if time.monotonic() > deadline or all(service.code != LISTING for service in health.services):
            return health
        time.sleep(0.05)


def problems(health: Health) -> list[str]:
    """A line for each reason why a model may be missing or may not work."""
    failing = [s for s in health.services if s.state in ("degraded", "failed") and s.name != "ledger"]
    return [_line(service) for service in failing + [s for s in _unknown_lists(health) if s not in failing]]


def _default_model(client: BlockingClient, config: str | None, socket: str | None) -> DefaultModel:
    try:
        settings = load_settings(config, socket)
    except SettingsError as error:  # the daemon goes on with its last good settings
        notices.warn(str(error))
        health = client.health()
        in_force = {"route": health.default_route, "model": health.default_model}
        return DefaultModel(*(variables.overridden(Value("", ("model", k), v)).label() for k, v in in_force.items()))
    return settings.default


def _unknown_lists(health: Health) -> list[Service]:
    """The services whose models are not all known. That includes a DSH that is installed but has not attached."""
    from provider_bridge.service import dsh_profiles

    unknown = []
    for service in health.services:
        if service.name == "dsh" and service.state == "off" and (profiles := dsh_profiles.set_up_by_install()):
            unknown.append(Service("dsh", "off", f"DSH is not running. Start it: {profiles[0].boot_command()}"))
        elif not service.has_whole_list:
            unknown.append(service)
    return unknown


def _line(service: Service) -> str:
    return printable(f"{service.name}: {service.detail}")


def _refusal(headline: str, causes: list[Service], models: list[Model]) -> BridgeError:
    choices = [f"  {printable(model.id)}" for model in models]
    if len(choices) > _CHOICES_SHOWN:
        choices[_CHOICES_SHOWN:] = [f"  and {len(choices) - _CHOICES_SHOWN:,} more: provider-bridge models"]
    account = "\n".join([printable(headline), *map(_line, causes)])
    if choices:
        account += ("\n" if causes else " ") + "\n".join(["Pick one with -m:", *choices])
    return BridgeError(account)

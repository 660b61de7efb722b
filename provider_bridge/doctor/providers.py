"""Each provider: a direct route's key and endpoint, and the state that the daemon reports for it."""

from collections.abc import Iterator
from pathlib import Path

import trio

from provider_bridge.apis.routes import Route
from provider_bridge.doctor import endpoints
from provider_bridge.doctor.calls import Call
from provider_bridge.findings import Finding, edit, edit_private, fault, has_fault, ok, warning
from provider_bridge.protocol.failures import CallFailed
from provider_bridge.protocol.health import (
    CALL_FAILED,
    LISTING,
    LISTING_FAILED,
    LISTING_HELD,
    PROVIDER_PREFIX,
    Health,
    Service,
)
from provider_bridge.service import dsh_profiles, env_file, unit_variables
from provider_bridge.service.target import Target
from provider_bridge.settings.keys import Keys
from provider_bridge.settings.masking import masked, masked_model
from provider_bridge.settings.schema import Settings
from provider_bridge.sources.direct.endpoint import Endpoint

# The endpoint has just answered us, so after these problems the daemon only has to try it again.
_RETRIES = {
    LISTING: ("models",),
    LISTING_FAILED: ("models", "--refresh"),
    LISTING_HELD: ("models", "--refresh"),
    CALL_FAILED: ("doctor", "--call"),
}


def check(
    target: Target, settings: Settings, health: Health | None, calls: dict[str, Call], has_unit: bool
) -> Iterator[Finding]:
    keys = Keys()
    served = health.providers() if health else {}
    answers = trio.run(endpoints.ask_all, list(settings.routes.values()), keys)
    for route in settings.routes.values():
        if keys.problem and route.id not in answers:
            continue  # its key may be in the broken key file, which has its own finding
        name, part, call = PROVIDER_PREFIX + masked(route.id), served.get(route.id), calls.get(route.id)
        found = list(_check_key(target, name, route, keys, part, has_unit))
        if route.id in answers:
            answered_call = call.model.model if call and not call.error else None
            found.append(endpoints.judge(name, route, answers[route.id], target, answered_call))
            found += endpoints.judge_api(name, route, answers[route.id], target)
        if call and not has_fault(found):
            # The call has been made, so drop the warnings that advise making it.
            found = [finding for finding in found if finding.fix != target.command("doctor", "--call")]
            fix = endpoints.fix_for(call.error.code if call.error else "", route, target)
            found.append(_judge_call(name, call, fix))
        yield from found
        if health and not has_fault(found):
            yield from _check_served(name, part, health, target)

    for provider, part in served.items():
        if provider not in settings.routes and provider not in settings.skipped_routes:
            yield _check_from_dsh(PROVIDER_PREFIX + masked(provider), part, calls.get(provider))


def _judge_call(name: str, call: Call, fix: str) -> Finding:
    model = masked_model(call.model.model)
    if not call.error:
        return ok(name, f"{model} answered a call.")
    report = warning if call.error.code == "RATE_LIMIT" else fault
    return report(name, f"A call to {model} failed: {call.error}", fix)


def _check_key(
    target: Target, name: str, route: Route, keys: Keys, part: Service | None, has_unit: bool
) -> Iterator[Finding]:
    if not (variable := route.api_key_env):
        return
    file, source = Path(keys.path), keys.source(variable)
    try:
        Endpoint(route, keys)
    except CallFailed as error:
        if error.code == "MISSING_CREDENTIAL" and part and part.state == "ready":
            yield ok(name, f"Only the daemon has {variable}, so the endpoint was not tried.")
        else:
            yield fault(name, error.failure.message, edit_private(file))
        return

    saving = unit_variables.saving_command(variable, file)
    if source.shadows_variable:
        message = f"{file}:{source.line} shadows a different {variable} in this shell. The file's is the one sent."
        yield warning(name, message, f"unset {variable}")
    elif source.line:
        yield ok(name, f"{variable} is in {file}:{source.line}.")
    elif variable in target.service_variables():
        yield ok(name, f"{variable} is in {env_file.path()}.")
    elif part and part.code == "MISSING_CREDENTIAL":
        yield fault(name, f"Only this shell has {variable}; the daemon does not.", saving)
    elif has_unit and not part:
        yield warning(name, f"Only this shell has {variable}; the service will not see it.", saving)
    else:
        yield ok(name, f"{variable} is in the environment.")


def _check_served(name: str, part: Service | None, health: Health, target: Target) -> Iterator[Finding]:
    if not part:
        yield fault(name, "The daemon does not serve it, so it runs with other settings.", target.command("install"))
    elif part.state != "ready":
        report = fault if part.state == "failed" or part.code == CALL_FAILED or not health.ready else warning
        retry = _RETRIES.get(part.code or "")
        yield report(
            name, f"The daemon says: {part.detail}", target.command(*retry) if retry else edit(target.config_path)
        )


def _check_from_dsh(name: str, part: Service, call: Call | None) -> Finding:
    profile = next(iter(dsh_profiles.set_up_by_install()), dsh_profiles.Profile(dsh_profiles.DEFAULT))
    if call:
        finding = _judge_call(name, call, profile.boot_command())
    elif part.state == "ready":
        finding = ok(name, "The daemon serves it. It is not in these settings, so only --call tries its key.")
    else:
        finding = (fault if part.state == "failed" else warning)(name, part.detail or "", profile.boot_command())
    return finding._replace(message=f"{finding.message} Check its settings in DSH.") if finding.fix else finding

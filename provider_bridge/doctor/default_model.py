"""Whether the daemon serves the model that the settings make the default."""

from collections.abc import Iterator

from provider_bridge.client.blocking import BlockingClient
from provider_bridge.doctor.local import fix_at_origin
from provider_bridge.findings import Finding, fault, ok, warning
from provider_bridge.service.target import Target
from provider_bridge.settings.masking import masked_model
from provider_bridge.settings.schema import Settings
from provider_bridge.settings.values import nearest


def check(target: Target, settings: Settings) -> Iterator[Finding]:
    default = settings.default
    if not default.name:
        return
    models, name = BlockingClient(target.socket_path()).catalog().models, masked_model(default.name)
    if default.among(models):
        yield ok("default", f"{name} is served.")
        return
    message = f"{name} is the default in the settings, but is not served."
    by_id = {model.id: model for model in models}
    if meant := nearest(default.name, by_id):
        message += f" Did you mean `route: {by_id[meant].provider_id}` and `model: {by_id[meant].model}`?"
    # In a config file shared with Libre WebUI, a default outside our providers may be the host's own.
    is_ours = any(model.provider_id == default.route for model in models)
    origin = settings.origins.get(("model", "model" if default.model else "route"), "")
    yield (fault if is_ours else warning)("default", message, fix_at_origin(origin, target))

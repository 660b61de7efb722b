"""Which reasoning effort a call has."""

from provider_bridge.apis.routes import RouteModel
from provider_bridge.protocol.failures import failed
from provider_bridge.protocol.requests import RawRequest


def chosen_effort(request: RawRequest, model: RouteModel, can_turn_off: bool = False) -> str | None:
    """None leaves it to the provider. `can_turn_off` is for an endpoint that takes "off" for any model."""
    level = request.reasoning_effort or model.default_effort
    if level and level not in model.reasoning_efforts:
        offered = ", ".join(model.reasoning_efforts) or "none"
        raise failed("UNSUPPORTED_REASONING_EFFORT", f"`reasoningEffort` is not one that the model offers: {offered}.")
    if request.purpose == "session-title":  # a title's few tokens must not go on thinking
        return "off" if can_turn_off or "off" in model.reasoning_efforts else None
    return level

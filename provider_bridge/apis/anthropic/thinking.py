"""Between a reasoning effort and this API's two ways to ask for one: adaptive thinking, and a budget of tokens."""

import math
from typing import Any

from provider_bridge.apis.anthropic.options import MessagesCompat
from provider_bridge.apis.routes import Route, RouteModel

BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 32768, "max": 65536}
BETWEEN_TOOLS = "between_tools"  # what some models take for "off"

_LEAST_BUDGET = 1024


def effort_for_budget(tokens: int) -> str:
    return min(BUDGETS, key=lambda level: abs(math.log(max(tokens, 1)) - math.log(BUDGETS[level])))


def thinking_fields(level: str, max_tokens: int, route: Route, model: RouteModel) -> dict[str, Any]:
    compat: MessagesCompat = model.compat or route.compat
    spelling = model.reasoning_efforts.get(level)
    if level == "off":
        return {"thinking": {"type": BETWEEN_TOOLS if spelling == BETWEEN_TOOLS else "disabled"}}
    if compat.thinks_adaptively(model.id):
        # Unless they are asked, the newer models send only a signature.
        return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": spelling}}
    wanted = max(route.thinking_budgets.get(level) or BUDGETS.get(level, BUDGETS["high"]), _LEAST_BUDGET)
    budget = min(wanted, max_tokens * 3 // 4)  # thinking counts toward the limit, and must leave room for an answer
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= _LEAST_BUDGET else {}

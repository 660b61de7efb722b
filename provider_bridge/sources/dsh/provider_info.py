"""The providers that the plugin reports. Each model is checked separately, so a bad entry hides no other."""

from contextlib import suppress
from typing import Any, Literal

import msgspec

from provider_bridge.protocol.catalog import Model
from provider_bridge.protocol.health import LISTING, LISTING_FAILED, Problem
from provider_bridge.protocol.records import Record

PROBLEMS = {
    "listing": Problem(LISTING, "DSH is still listing its models."),
    "hangs": Problem(LISTING_FAILED, "It does not answer when DSH lists its models, so the last good list is used."),
    "throws": Problem(LISTING_FAILED, "It fails when DSH lists its models, so the last good list is used."),
}


class ProviderInfo(Record):
    id: str
    name: str
    revision: int
    models: list[dict[str, Any]]
    problem: Literal["listing", "hangs", "throws"] | None = None
    builtin: bool = False  # DSH ships it, and it calls its vendor's own endpoint

    def checked_models(self) -> list[Model]:
        models = []
        for listed in self.models:
            names = {"providerId": self.id, "providerName": self.name.strip() or self.id}
            names["name"] = str(listed.get("name") or "").strip() or listed.get("model", "")
            with suppress(msgspec.ValidationError):
                models.append(_with_valid_efforts(msgspec.convert(listed | names, Model)))
        return models


class ProviderList(Record):
    providers: list[ProviderInfo]


def _with_valid_efforts(model: Model) -> Model:
    if reasoning := model.reasoning:
        if not reasoning.efforts:
            model.reasoning = None
        elif all(effort.id != reasoning.default_effort for effort in reasoning.efforts):
            reasoning.default_effort = None
    return model

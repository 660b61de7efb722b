"""The model that `ask` uses when none is named."""

from typing import NamedTuple

from provider_bridge.protocol.catalog import DEFAULT_TAG, Model


class DefaultModel(NamedTuple):
    """`model.route` and `model.model`. One that is unset leaves the choice open."""

    route: str | None
    model: str | None

    @property
    def name(self) -> str:
        return "/".join(filter(None, self))

    def among(self, models: list[Model]) -> list[Model]:
        own = [m for m in models if self.route in (None, m.provider_id)]
        exact = [m for m in own if self.model in (None, m.model)]
        return exact or [m for m in own if m.model == f"{self.model}{DEFAULT_TAG}"]

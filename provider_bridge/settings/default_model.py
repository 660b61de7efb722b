"""The model that `ask` uses when none is named."""

from typing import NamedTuple

from provider_bridge.protocol.catalog import Model


class DefaultModel(NamedTuple):
    """`model.route` and `model.model`. One that is unset leaves the choice open."""

    route: str | None
    model: str | None

    @property
    def name(self) -> str:
        return "/".join(filter(None, self))

    def among(self, models: list[Model]) -> list[Model]:
        return [m for m in models if self.route in (None, m.provider_id) and self.model in (None, m.model)]

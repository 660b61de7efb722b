"""The catalog as it stood at one moment, encoded once for each protocol."""

from collections import Counter
from functools import cached_property

import trio

from provider_bridge.protocol.catalog import DEFAULT_TAG, Catalog, Model
from provider_bridge.protocol.records import encode

# Past either of these Libre WebUI rejects the whole catalog.
_HOST_MODELS = 10_000
_HOST_VALUES = 100_000
_VALUES_AROUND_MODELS = 3


class Listing:
    def __init__(self, instance_id: str, models: dict[str, list[Model]]) -> None:
        self.instance_id = instance_id
        self.outdated = trio.Event()
        self._models = models

    @property
    def models(self) -> list[Model]:
        return self._without(Counter())

    @cached_property
    def by_id(self) -> dict[str, Model]:
        """An id that two providers could own, since either part may hold a slash, names neither."""
        models = self.models
        counts = Counter(model.id for model in models)
        return {model.id: model for model in models if counts[model.id] == 1}

    def find(self, model_id: str) -> Model | None:
        return self.by_id.get(model_id) or self.by_id.get(model_id + DEFAULT_TAG)

    @cached_property
    def whole(self) -> bytes:
        return encode(Catalog(self.instance_id, self.models))

    @cached_property
    def for_host(self) -> bytes:
        return encode(Catalog(self.instance_id, self._without(self.trimmed))) if self.trimmed else self.whole

    @cached_property
    def trimmed(self) -> Counter[str]:
        """How many models each provider loses so that the host accepts the rest; the largest loses first."""
        kept = {provider: len(models) for provider, models in self._models.items()}
        count = sum(kept.values())
        values = _VALUES_AROUND_MODELS + sum(_values(model) for models in self._models.values() for model in models)
        trimmed = Counter[str]()
        while count > _HOST_MODELS or values > _HOST_VALUES:
            largest = max(kept, key=kept.__getitem__)
            kept[largest] -= 1
            trimmed[largest] += 1
            count -= 1
            values -= _values(self._models[largest][kept[largest]])
        return trimmed

    def _without(self, trimmed: Counter[str]) -> list[Model]:
        return [model for name, models in self._models.items() for model in models[: len(models) - trimmed[name]]]


def _values(model: Model) -> int:
    """How many JSON values it takes, counting each object and array as one more."""
    count = 5 + (model.context_window is not None) + (model.default_max_tokens is not None)
    if reasoning := model.reasoning:
        count += 2 + (reasoning.default_effort is not None)
        count += sum(3 + (effort.description is not None) for effort in reasoning.efforts)
    return count

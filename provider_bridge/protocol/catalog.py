"""The models that the daemon serves."""

from provider_bridge.protocol.records import Name, Record, Size

DEFAULT_TAG = ":latest"  # a name may leave it out, unless another model has that very name


class Effort(Record):
    id: Name
    name: Name
    description: str | None = None


class ReasoningChoices(Record):
    efforts: list[Effort]
    default_effort: str | None = None


class Model(Record):
    provider_id: Name
    model: Name
    name: Name
    provider_name: Name
    context_window: Size | None = None
    default_max_tokens: Size | None = None
    reasoning: ReasoningChoices | None = None

    @property
    def id(self) -> str:
        """The model as the command line and the client name it."""
        return f"{self.provider_id}/{self.model}"


class Catalog(Record):
    instance_id: str
    models: list[Model]

"""What a source has written of a reply, and the caller has not been sent yet."""

from abc import abstractmethod
from collections.abc import Sequence

from provider_bridge.protocol.chunks import Finish, Usage


class ReplyBuffer:  # not an ABC, which would slow down each isinstance
    def __init__(self, secrets: Sequence[str] = ()) -> None:
        self.secrets = secrets  # to remove from the provider's errors
        self.usage: Usage | None = None
        self.cost: float | None = None  # in dollars, as the provider reports it; for the ledger alone
        self.hour_cache_writes = 0  # tokens, likewise
        self.finish: Finish | None = None
        self.size = 0  # bytes of content so far

    @property
    def text_size(self) -> int:
        """Bytes of text, reasoning and arguments, by which a call with no usage is estimated."""
        return self.size

    @property
    def is_complete(self) -> bool:
        """Whether a caller that leaves now has had all of it, though the provider has yet to end its stream."""
        return False

    def report_usage(self, usage: Usage | None) -> None:
        self.usage = usage or self.usage

    @abstractmethod
    def backlog(self) -> int:
        """About how many bytes of memory `take` would free."""

    @abstractmethod
    def take(self) -> object:
        """What was written since the last time."""

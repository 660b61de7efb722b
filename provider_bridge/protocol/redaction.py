"""Keeps keys out of a reply, even when a provider quotes one a few characters at a time."""

from collections.abc import Iterable

# Shorter keys are placeholders such as "ollama", and ordinary words must not vanish from replies.
_SHORTEST_SECRET = 12
# A key's first characters may pass, so that text is held back only when it really starts like the key.
_SHOWN = 3


class Redactor:
    """Filters one stream of text."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
        self._openings = [secret[: _SHOWN + 1] for secret in self._secrets]
        self._shown = ""  # the end of what has passed
        self._held = ""

    def feed(self, text: str) -> str:
        window = self._shown + self._held + text
        for opening in self._openings:
            if opening in window:
                return self._screen(self.whole(window))
        self._shown = window[-_SHOWN:]
        return text  # held text always has an opening, so there was none

    def _screen(self, window: str) -> str:
        end = min(_safe_end(window, secret) for secret in self._secrets)
        passed = window[len(self._shown) : end]
        self._shown, self._held = window[max(end - _SHOWN, 0) : end], window[end:]
        return passed

    def rest(self) -> str:
        return self._held

    def whole(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, f"{secret[:_SHOWN]}[redacted]")
        return text


def _safe_end(window: str, secret: str) -> int:
    for length in range(min(len(secret), len(window)), _SHOWN, -1):
        if window.endswith(secret[:length]):
            return len(window) - length + _SHOWN
    return len(window)

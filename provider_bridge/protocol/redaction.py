"""Removing keys from a provider's error. A model never sees the key, so a reply is never altered."""

import re
from collections.abc import Iterator, Sequence

_MASK = "[redacted]"
# Local servers take any key, and their guides suggest these. They are words that an error may well use.
_PLACEHOLDERS = ("ollama", "lm-studio", "empty", "none", "dummy")
# So many characters in a row are no coincidence.
_RUN = 6
_ELISION = ("*", "..", "…", "•")


def without_secrets(text: str, secrets: Sequence[str]) -> str:
    """The text with each secret masked, also where only a part is quoted, as in `sk-ab***wxyz`."""
    hidden = bytearray(len(text))
    for secret in secrets:
        if secret and secret.lower() not in _PLACEHOLDERS:
            for start, end in _quotations(text, secret):
                hidden[start:end] = b"x" * (end - start)
    return _MASK.join(text[part.start() : part.end()] for part in re.finditer(rb"(?:^|(?<=x)(?!x))\0*", hidden))


def _quotations(text: str, secret: str) -> Iterator[tuple[int, int]]:
    whole = re.escape(secret) if len(secret) >= _RUN else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
    yield from (match.span() for match in re.finditer(whole, text))

    runs = {secret[at : at + _RUN] for at in range(len(secret) - _RUN + 1)}
    starts = bytes(text[at : at + _RUN] in runs for at in range(len(text)))
    for run in re.finditer(rb"\x01+", starts):
        start, end = run.start(), run.end() + _RUN - 1
        if not _is_word(text[start:end]):
            yield start, end

    for match in re.finditer(r"[\w-]{2,}", text):  # the few characters that are shown of either end
        if secret.startswith(match[0]) or secret.endswith(match[0]):
            is_elided = text.endswith(_ELISION, 0, match.start()) or text.startswith(_ELISION, match.end())
            if is_elided or (len(match[0]) >= 4 and not _is_word(match[0])):
                yield match.span()


def _is_word(text: str) -> bool:
    """A key that someone made up, such as sk-no-key-required, shares words with any sentence."""
    return re.fullmatch(r"[-_]?[a-z]{1,11}[-_]?", text) is not None

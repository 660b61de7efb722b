"""Some servers leave a model's reasoning at the start of its answer, as `<think>...</think>`. This separates them."""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"
_LONGEST_WAIT = 64  # characters of white space before the tag

Piece = tuple[Literal["reasoning", "text"], str]


class ThinkTags:
    """Takes an answer's deltas until it has given some text. A tag after that is only quoted."""

    def __init__(self) -> None:
        self._state: Literal["before", "opened", "inside", "after"] = "before"
        self._held = ""  # what may be the start of a tag

    @property
    def was_opened(self) -> bool:
        return self._state != "before"

    def feed(self, delta: str) -> list[Piece]:
        text, self._held = self._held + delta, ""
        pieces: list[Piece] = []
        if self._state == "before":
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._state, text = "opened", start.removeprefix(_OPEN)
            elif _OPEN.startswith(start) and len(text) < _LONGEST_WAIT:
                self._held = text
            else:
                pieces.append(("text", text))
        if self._state == "opened" and (text := text.lstrip()):
            self._state = "inside"
        if self._state == "inside":
            reasoning, closed, text = text.partition(_CLOSE)
            if closed:
                self._state = "after"
            elif (at := reasoning.rfind("<")) >= 0 and _CLOSE.startswith(reasoning[at:]):
                reasoning, self._held = reasoning[:at], reasoning[at:]
            pieces.append(("reasoning", reasoning))
        if self._state == "after":
            pieces.append(("text", text.lstrip("\r\n")))
        return [piece for piece in pieces if piece[1]]

    def flush(self) -> list[Piece]:
        """What was held back, now that no tag can follow."""
        held, self._held = self._held, ""
        return [("text" if self._state == "before" else "reasoning", held)] if held else []

"""A value from the config file, a variable or an option, which knows where it came from.

A scalar stays text until its setting asks for a type. So `off` and `3.10` keep their spelling, as they do in the
host's YAML 1.2, and a quoted number is a number. No message repeats a value, because it may be a pasted key.
"""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from provider_bridge.errors import SettingsError
from provider_bridge.protocol import limits
from provider_bridge.settings.masking import is_key, masked_model, may_be_key

Choice = TypeVar("Choice", bound=str)

BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def dotted(path: tuple[str | int, ...]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{masked_model(step)}" for step in path)
    return "".join(steps).removeprefix(".")


class Expression(NamedTuple):
    """A scalar with a tag such as `!!js`, which only the host can evaluate."""

    tag: str
    source: str


class Value:
    __slots__ = ("content", "is_quoted", "origin", "path")

    def __init__(
        self,
        origin: str,
        path: tuple[str | int, ...] = (),
        content: "str | Expression | list[Value] | dict[str, Value] | None" = None,
    ) -> None:
        self.origin = origin  # `file:line`, or the name of a variable or an option
        self.path = path
        self.content = content
        self.is_quoted = False

    @property
    def name(self) -> str:
        name = dotted(self.path) or "the config file"
        return f"rows{name}" if name.startswith("[") else name

    @property
    def given(self) -> bool:
        return self.content not in (None, "")

    def remark(self, cause: str) -> str:
        return f"{self.origin}: {self.name} {cause}"

    def error(self, cause: str) -> SettingsError:
        return SettingsError(self.remark(cause), origin=self.origin)

    def plain(self) -> Any:
        """The content, without the origins."""
        if isinstance(self.content, dict):
            return {key: entry.plain() for key, entry in self.content.items()}
        if isinstance(self.content, list):
            return [item.plain() for item in self.content]
        return self.content

    def json(self) -> Any:
        """For a setting with no type of its own: `true` or `5` is what it looks like, unless it is quoted."""
        if isinstance(self.content, dict):
            return {key: entry.json() for key, entry in self.content.items()}
        if isinstance(self.content, list):
            return [item.json() for item in self.content]
        if isinstance(self.content, Expression):
            raise self._is_not("plain data")
        if self.content is None or self.is_quoted:
            return self.content
        if self.content.lower() in ("true", "false"):
            return self.content.lower() == "true"
        if re.fullmatch(r"[-+]?[0-9]{1,19}", self.content):
            return int(self.content)
        is_number = re.fullmatch(r"[-+]?([0-9]{1,19}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", self.content)
        return float(self.content) if is_number else self.content

    def __getitem__(self, key: str) -> "Value":
        """The entry of a mapping. An absent one has no content."""
        return self.mapping().get(key) or Value(self.origin, (*self.path, key))

    def mapping(self) -> "dict[str, Value]":
        if isinstance(self.content, dict):
            return self.content
        if self.given:
            raise self._is_not("a mapping of `key: value` lines")
        return {}

    def array(self) -> "list[Value]":
        if isinstance(self.content, list):
            return self.content
        if self.given:
            raise self._is_not("an array of `- item` lines")
        return []

    def text(self) -> str | None:
        if self.content is None:
            return None
        if not isinstance(self.content, str):
            raise self._is_not("a single value")
        text = self.content.strip()
        if re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text):
            raise self.error("holds a line break or a control character")
        return text or None

    def label(self) -> str | None:
        """Text that callers and logs will see, so anything that looks like a key is refused."""
        text = self.text()
        if text and is_key(text):
            raise self.error("looks like an API key; a key belongs in keys.env, under the name that apiKeyEnv gives")
        return text

    def key(self) -> str:
        """This entry's key in its mapping, checked like a label. Use it for a name that the user chooses."""
        key = str(self.path[-1])
        if Value(self.origin, self.path, key).label() != key:
            raise Value(self.origin, self.path[:-1]).error("has a key that is blank, or starts or ends with a space")
        return key

    def variable_name(self) -> str | None:
        text = self.text()
        if text and text.startswith("$"):
            raise self.error("must be a variable's bare name, with no $ or braces")
        if text and (may_be_key(text) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text)):
            raise self.error(
                "must be the name of a variable, such as GATEWAY_API_KEY, and not the key itself; "
                "put NAME=key in keys.env"
            )
        return text

    def boolean(self, default: bool) -> bool:
        text = self.text()
        if text and text.lower() not in BOOLEANS:
            raise self.error("must be true or false")
        return BOOLEANS[text.lower()] if text else default

    def choice(self, choices: Collection[Choice]) -> Choice | None:
        text = self.text()
        chosen = next((choice for choice in choices if choice == text), None)
        if text and not chosen:
            raise self.error(f"must be one of {', '.join(choices)}")
        return chosen

    def count(self) -> int | None:
        text = self.text()
        if not text:
            return None
        # Not `128.000`, which may be 128 or 128 thousand.
        if re.fullmatch(r"\+?[0-9]+(_[0-9]+)*(\.00?|(\.[0-9]+)?[eE]\+?[0-9]{1,2})?", text):
            number = Decimal(text)
            if 1 <= number <= limits.LARGEST_INTEGER and number == int(number):
                return int(number)
        raise self.error("must be a whole number from 1, with no unit or separator")

    def seconds(self, default: float) -> float:
        """The setting is in milliseconds, and the result is in seconds."""
        count = self.count()
        return count / 1000 if count else default

    def price(self) -> Decimal | None:
        text = self.text()
        if text and not re.fullmatch(r"\+?([0-9]{1,12}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", text):
            raise self.error("must be a price such as 0.28, with a decimal point and no currency sign")
        return Decimal(text) if text else None

    def unknown_keys(self, known: Collection[str]) -> list[str]:
        """A remark for each key of this mapping that is not among the known."""
        return [
            f"{entry.origin}: {self.name} has {_unknown_key(key, known)}"
            for key, entry in self.mapping().items()
            if key not in known
        ]

    def only(self, known: Collection[str]) -> "Value":
        for remark in self.unknown_keys(known):
            raise SettingsError(remark)
        return self

    def _is_not(self, wanted: str) -> SettingsError:
        if isinstance(self.content, Expression):
            return self.error(f"must be {wanted}; a tag such as !!js is not evaluated here")
        shapes: dict[type, str] = {dict: "a mapping", list: "an array", str: "a single value"}
        return self.error(f"must be {wanted}, not {shapes[type(self.content)]}")


def nearest(name: str, known: Collection[str], likeness: float = 0.6) -> str | None:
    import difflib

    by_lower_case = {other.lower(): other for other in known}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, 1, likeness)
    return by_lower_case[matches[0]] if matches else None


def near_miss(name: str, known: Collection[str]) -> str | None:
    """A stricter `nearest`, for places where an unknown name is often not a mistake."""
    return nearest(name, known, 0.8)


def _unknown_key(key: str, known: Collection[str]) -> str:
    if may_be_key(key) or not re.fullmatch(r"[A-Za-z][A-Za-z_.-]{0,47}", key):
        return f"an unknown key, not shown in case it is a secret; its keys are {', '.join(known)}"
    if re.fullmatch(r"(?i)(api[-_]?)?(key|token|secret)", key):
        return f"an unknown key `{key}`; put the key in keys.env as NAME=key, and write only `apiKeyEnv: NAME` here"
    if meant := nearest(key, known):
        return f"an unknown key `{key}`; did you mean `{meant}`?"
    return f"an unknown key `{key}`; its keys are {', '.join(known)}"

"""A YAML file, read into values that know their lines. PyYAML parses it; nothing is constructed or evaluated."""

import os
import re
from bisect import bisect_left
from itertools import pairwise
from pathlib import Path

import yaml

from provider_bridge.errors import SettingsError
from provider_bridge.settings.masking import masked
from provider_bridge.settings.values import Expression, Value

_DEEPEST = 64
_MOST_VALUES = 500_000
_NO_BREAK_SPACE = "this line has a no-break space, as text copied from a web page may; retype its spaces"
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")  # these look like spaces, but not to YAML

NULLS = ("", "~", "null", "Null", "NULL")
PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool")}


def read_text(path: Path) -> str:
    """The file as it is, with any byte order mark and its own line endings."""
    try:
        return path.read_bytes().decode()
    except OSError as error:
        raise SettingsError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


def read_if_present(path: Path) -> str | None:
    return read_text(path) if os.path.lexists(path) else None


def parse(text: str, path: Path) -> Value:
    root = compose(text, path)
    return _Reader(path).value(root, root, ()) if root else Value(str(path))


def compose(text: str, path: Path) -> yaml.Node | None:
    """The file's nodes, whose marks count characters from after any byte order mark."""
    _refuse_odd_spaces(text, path)
    try:
        # libyaml's composer recurses in C, so very deep nesting would crash the process.
        depth = 0
        for event in yaml.parse(text, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST and event.start_mark:
                raise SettingsError(f"{path}:{event.start_mark.line + 1}: nested more than {_DEEPEST} deep")
        root: yaml.Node | None = yaml.compose(text, yaml.CBaseLoader)
        return root
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise SettingsError(f"{path}:{line}: this holds a control character; save the file as UTF-8 text") from None


def socket_section(socket_path: str) -> str:
    """The lines that name a socket."""
    return yaml.safe_dump({"nativeProvider": {"socketPath": socket_path}}, allow_unicode=True, width=1 << 20)


def _refuse_odd_spaces(text: str, path: Path) -> None:
    """Refuse the first unusual space that changes what the file means. One in a comment or within a value is fine."""
    places = [found.start() for found in _ODD_SPACE.finditer(text)]

    def meaning(keeping: int) -> list[object] | None:
        """The parser's events once all but the first `keeping` of those spaces are made plain."""
        end = places[keeping] if keeping < len(places) else len(text)
        try:
            events = list(yaml.parse(text[:end] + _ODD_SPACE.sub(" ", text[end:]), yaml.CBaseLoader))
        except yaml.YAMLError:
            return None
        return [_ODD_SPACE.sub(" ", e.value).strip() if isinstance(e, yaml.ScalarEvent) else type(e) for e in events]

    if places and (meant := meaning(0)) not in (None, meaning(len(places))):
        first = bisect_left(range(len(places)), True, key=lambda index: meaning(index + 1) != meant)
        line = text.count("\n", 0, places[first]) + 1
        raise SettingsError(f"{path}:{line}: {_NO_BREAK_SPACE}")


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: Path) -> SettingsError:
    """libyaml's message is safe to show, because it quotes nothing from the file."""
    lines = text.splitlines()
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    line = lines[index]
    indent = line[: len(line) - len(line.lstrip())]
    if "\t" in indent or line.startswith("-\t", len(indent)):
        cause = "a tab is used for indentation; YAML needs spaces"
    elif _ODD_SPACE.search(line):
        cause = _NO_BREAK_SPACE
    elif line.startswith("```"):
        cause = "this is a Markdown code fence; remove it"
    elif error.problem == "but found another document":
        cause = "a second document starts here; remove the `---`"
    elif error.context and error.context_mark and error.context_mark.line != index:
        cause = f"invalid YAML: {error.problem}, {error.context} that starts on line {error.context_mark.line + 1}"
    else:
        cause = f"invalid YAML: {error.problem}; check the indentation, and quote a value that holds punctuation"
    return SettingsError(f"{path}:{index + 1}: {cause}")


class _Reader:
    def __init__(self, file: Path) -> None:
        self._file = str(file)
        self._count = 0

    def value(self, node: yaml.Node, place: yaml.Node, path: tuple[str | int, ...], depth: int = 0) -> Value:
        value = Value(self._origin(place), path)
        value.is_quoted = isinstance(node, yaml.ScalarNode) and bool(node.style)
        self._count += 1
        if depth > _DEEPEST or self._count > _MOST_VALUES:
            raise SettingsError(f"{value.origin}: the file is too large, or an alias refers to itself")
        if isinstance(node, yaml.MappingNode):
            value.content = self._mapping(node, path, depth + 1)
        elif isinstance(node, yaml.SequenceNode):
            value.content = [self.value(item, item, (*path, n), depth + 1) for n, item in enumerate(node.value)]
        elif isinstance(node, yaml.ScalarNode) and node.tag not in PLAIN_TAGS:
            value.content = Expression(node.tag, node.value)
        elif isinstance(node, yaml.ScalarNode) and (node.style or node.value not in NULLS):
            value.content = node.value
        return value

    def _mapping(self, node: yaml.MappingNode, path: tuple[str | int, ...], depth: int) -> dict[str, Value]:
        self._refuse_split_numbers(node)
        entries: dict[str, Value] = {}
        inherited: dict[str, Value] = {}
        lines: dict[str, int] = {}
        for key, child in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise SettingsError(f"{self._origin(key)}: a key must be plain text; quote a value that starts with {{")
            if _ODD_SPACE.search(key.value[:1] + key.value[-1:]):
                raise SettingsError(f"{self._origin(key)}: {_NO_BREAK_SPACE}")
            if key.value in lines:
                raise SettingsError(
                    f"{self._origin(key)}: the key `{masked(key.value)}` is repeated from line {lines[key.value]}; "
                    "keep one"
                )
            lines[key.value] = key.start_mark.line + 1
            if key.value == "<<" and not key.style:
                for parent in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                    inherited = self.value(parent, key, path, depth).mapping() | inherited
            else:
                entries[key.value] = self.value(child, key, (*path, key.value), depth)
        return inherited | entries

    def _refuse_split_numbers(self, node: yaml.MappingNode) -> None:
        """Between braces, YAML reads `a: 131,072` as `a: 131` and a key `072` with no value."""
        for (_, before), (key, child) in pairwise(node.value if node.flow_style else ()):
            are_scalars = isinstance(before, yaml.ScalarNode) and isinstance(key, yaml.ScalarNode)
            if are_scalars and not child.value and re.fullmatch(r"[0-9]+,[0-9.]+", f"{before.value},{key.value}"):
                raise SettingsError(
                    f"{self._origin(key)}: a comma splits a number in two; remove the comma, as in 131072 or 0.27"
                )

    def _origin(self, node: yaml.Node) -> str:
        return f"{self._file}:{node.start_mark.line + 1}"

"""Changing or removing one value in someone else's YAML, and no other character.

PyYAML says where each node is, and the new text is spliced in there. The result is then read again, and is used only
if it means what the old text did plus the change. That catches anchors, merge keys and unusual layouts.
"""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from provider_bridge.errors import SettingsError
from provider_bridge.settings import yaml_file

KeyPath = tuple[str | int, ...]

_BOM = "\ufeff"


class UnsafeEdit(Exception):
    """The change cannot be made safely, so the user must make it. The message says why."""


def block(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=1 << 20)


def with_value(text: str, path: Path, keys: KeyPath, value: object) -> str:
    """The text with `value` at `keys`. A missing mapping is added, and the index just past an array's end appends."""
    before = yaml_file.parse(text, path).plain()
    wanted = _changed(before, keys, _as_read(value))
    if wanted == before:
        return text
    body = text.removeprefix(_BOM)
    edited = _Splicer(body).set(yaml_file.compose(body, path), keys, value)
    return text.removesuffix(body) + _verified(edited, path, wanted)


def without(text: str, path: Path, keys: tuple[str, ...]) -> str:
    """The text without the entry at `keys`, and without any heading that held nothing else."""
    body = text.removeprefix(_BOM)
    edited, depth, is_emptied = _Splicer(body).delete(yaml_file.compose(body, path), keys)
    before = yaml_file.parse(text, path).plain()
    wanted = _changed(before, keys[: depth - 1], None) if is_emptied else _dropped(before, keys[:depth])
    return text.removesuffix(body) + _verified(edited, path, wanted)


def _dropped(data: Any, keys: tuple[str, ...]) -> object:
    step, rest = keys[0], keys[1:]
    return data | {step: _dropped(data[step], rest)} if rest else {k: v for k, v in data.items() if k != step}


def _as_read(value: object) -> object:
    """The value as `yaml_file.parse` would read it back, with numbers and booleans as text."""
    return yaml_file.parse(block([value]), Path()).plain()[0]


def _verified(edited: str, path: Path, wanted: object) -> str:
    try:
        if yaml_file.parse(edited, path).plain() == wanted:
            return edited
    except SettingsError:
        pass
    raise UnsafeEdit("an anchor, a merge key or its layout would make the change reach other values")


def _changed(data: Any, keys: KeyPath, value: object) -> object:
    if not keys:
        return value
    step, rest = keys[0], keys[1:]
    if isinstance(step, int) and isinstance(items := data or [], list):
        return [*items[:step], _changed(items[step] if step < len(items) else None, rest, value), *items[step + 1 :]]
    if isinstance(step, str) and isinstance(entries := data or {}, dict):
        return entries | {step: _changed(entries.get(step), rest, value)}
    raise UnsafeEdit("the value belongs inside an expression, or in something of another shape")


def _flow(data: object) -> str:
    """The YAML for `data` as one item of a flow collection."""
    return yaml.safe_dump([data], default_flow_style=True, sort_keys=False, allow_unicode=True, width=1 << 20)[1:-2]


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in yaml_file.NULLS


class _Splicer:
    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def set(self, root: yaml.Node | None, keys: KeyPath, value: object) -> str:
        if root is None or _is_null(root):
            return self._insert_lines(len(self._text), block(_changed(None, keys, value)), 0)
        node: yaml.Node = root
        for depth, step in enumerate(keys):
            key, child = self._child(node, step)
            added = _changed(None, keys[depth + 1 :], value)
            if child is None:
                return self._add(node, [added] if isinstance(step, int) else {step: added}, at_root=node is root)
            if key and _is_null(child) and isinstance(added, dict) and not self._is_flow(node):
                emptied = _Splicer(self._splice(child.start_mark.index, child.end_mark.index, ""))
                line_end = emptied._line_end(child.start_mark.index)
                return emptied._insert_lines(line_end, block(added), key.start_mark.column + 2)
            if isinstance(child, yaml.ScalarNode):
                return self._replace(child, added)
            node = child
        raise UnsafeEdit("a mapping or an array is in the value's place")

    def delete(self, root: yaml.Node | None, keys: tuple[str, ...]) -> tuple[str, int, bool]:
        """The new text, how many of the keys lead to what was cut, and whether that left a block with no value."""
        trail: list[tuple[Any, Any, Any]] = []
        parent = root
        for step in keys:
            key, child = self._child(parent, step) if isinstance(parent, yaml.MappingNode) else (None, None)
            if not key:
                raise UnsafeEdit("the entry comes from a merge key")
            trail.append((parent, key, child))
            parent = child
        mapping, key, child = trail.pop()
        if self._is_flow(mapping):
            return self._delete_from_flow(mapping, key, child), len(keys), False
        end = self._line_end(self._last_token(child.end_mark.index).end_mark.index)
        while (
            trail
            and len(mapping.value) == 1
            and "#" not in self._text[trail[-1][1].end_mark.index : key.start_mark.index]
        ):
            mapping, key, _ = trail.pop()
        start = key.start_mark.index - key.start_mark.column
        return self._splice(start, end, ""), len(trail) + 1, len(mapping.value) == 1

    def _delete_from_flow(self, mapping: yaml.Node, key: yaml.Node, child: yaml.Node) -> str:
        """Remove the entry and the comma after it, or the comma before it if the entry is the last."""
        index = mapping.value.index((key, child))
        if index + 1 < len(mapping.value):
            return self._splice(key.start_mark.index, mapping.value[index + 1][0].start_mark.index, "")
        start = mapping.value[index - 1][1].end_mark.index if index else key.start_mark.index
        return self._splice(start, child.end_mark.index, "")

    @staticmethod
    def _child(node: yaml.Node, step: str | int) -> tuple[yaml.Node | None, yaml.Node | None]:
        if isinstance(step, int):
            return None, node.value[step] if step < len(node.value) else None
        return next(((key, child) for key, child in node.value if key.value == step), (None, None))

    @staticmethod
    def _is_flow(node: yaml.Node) -> bool:
        return isinstance(node, yaml.CollectionNode) and bool(node.flow_style)

    def _replace(self, scalar: yaml.ScalarNode, value: object) -> str:
        if scalar.tag not in yaml_file.PLAIN_TAGS:
            raise UnsafeEdit("the value is now an expression, which would be lost")
        if scalar.style in ("|", ">"):
            raise UnsafeEdit("the value is now a block of text")
        start, end = scalar.start_mark.index, scalar.end_mark.index
        return self._splice(start, end, " " * (start == end) + _flow(value))

    def _add(self, collection: yaml.Node, entry: object, at_root: bool) -> str:
        end = collection.end_mark.index
        if self._is_flow(collection):
            last = self._last_token(end - 1)
            needs_comma = collection.value and not isinstance(last, yaml.FlowEntryToken)
            item = (", " if needs_comma else " " if collection.value else "") + _flow(entry)[1:-1]
            return self._splice(last.end_mark.index, last.end_mark.index, item)
        if at_root:
            blank_line = "" if self._text[:end].endswith(self._newline * 2) else "\n"
            return self._insert_lines(end, blank_line + block(entry), collection.start_mark.column)
        # A block's own end is where the next thing starts, which is past the comments that belong to that thing.
        line_end = self._line_end(self._last_token(end).end_mark.index)
        return self._insert_lines(line_end, block(entry), collection.value[0][0].start_mark.column)

    def _last_token(self, index: int) -> Any:
        """The last token that has any text and ends by `index`."""
        tokens: Iterable[Any] = yaml.scan(self._text, yaml.CBaseLoader)
        return [token for token in tokens if token.start_mark.index < token.end_mark.index <= index][-1]

    def _line_end(self, index: int) -> int:
        return self._text.find("\n", index - 1) + 1 or len(self._text)

    def _insert_lines(self, index: int, lines: str, indent: int) -> str:
        unfinished = index > 0 and self._text[index - 1] != "\n"
        new = "\n" * unfinished + textwrap.indent(lines, " " * indent)
        return self._splice(index, index, new.replace("\n", self._newline))

    def _splice(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new + self._text[end:]

"""Reading YAML into nodes.

Only the parser's events are used. A YAML loader would settle what `no`, `2.10` and `064` mean before the
parameter that they belong to is known, keep the last of two equal keys, and expand aliases without limit.
"""

import codecs
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from sweepstone.errors import InputError
from sweepstone.sweep.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES
from sweepstone.sweep.nodes import Node, shorten

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_PLAIN_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "seq", "map"))
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
# Pasted from a web page, these look like the space of an indent or after a key, and are not one to YAML.
_ODD_SPACE = re.compile(r"^[ -]*(?:[\w.-]+: *)?([\u00a0\u2000-\u200b\u202f\u3000])", re.M)


def read_document(path: Path, shown: str) -> Node:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{shown}: cannot read the sweep file: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{shown}: a sweep file may be {MAX_FILE_BYTES >> 20} MiB at most")
    return parse_document(_decode(data, shown), shown)


def parse_document(text: str, source: str, *, with_lines: bool = True) -> Node:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    composer = _Composer(text, source, with_lines)
    if found := _CONTROL.search(text):
        raise InputError(f"{composer.place_of(found.start())}: the character {found[0]!r} is not allowed")
    if found := _ODD_SPACE.search(text):
        place = composer.place_of(found.start(1))
        raise InputError(f"{place}: this blank is U+{ord(found[1]):04X}. Type an ordinary space instead.")
    try:
        return composer.document()
    except yaml.MarkedYAMLError as error:
        raise composer.explain(error) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"{source}: not valid YAML: {error}") from None


def _decode(data: bytes, shown: str) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif data[:2].count(0) == 1:  # UTF-16 without a mark: the first character is ASCII.
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8"
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        lines = data[: error.start].decode(encoding, "replace").split("\n")
        raise InputError(
            f"{shown}:{len(lines)}:{len(lines[-1]) + 1}: the byte 0x{data[error.start]:02x} is not "
            f"{encoding.upper()} text. Save the file as UTF-8."
        ) from None


class _Composer:
    def __init__(self, text: str, source: str, with_lines: bool) -> None:
        self.text, self.source, self.with_lines = text, source, with_lines
        self.events: Iterator[Any] = iter(())
        #: Each anchor's node, its number of values and its height.
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.values = 0

    def place(self, mark: Any) -> str:
        return f"{self.source}:{mark.line + 1}:{mark.column + 1}" if self.with_lines else self.source

    def place_of(self, offset: int) -> str:
        lines = self.text[:offset].split("\n")
        return f"{self.source}:{len(lines)}:{len(lines[-1]) + 1}" if self.with_lines else self.source

    def document(self) -> Node:
        self.events = yaml.parse(self.text, _LOADER)
        roots: list[Node] = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                root, _ = self.node(next(self.events), 0)
                if not root.is_null:
                    roots.append(root)
                if len(roots) > 1:
                    raise root.error("a second document begins here, after `---`. A file holds one sweep.")
        return roots[0] if roots else Node(None, self.source)

    def node(self, event: Any, depth: int) -> tuple[Node, int]:
        """The node that begins with `event`, and its height."""
        place, before = self.place(event.start_mark), self.values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise InputError(f"{place}: the alias *{event.anchor} has no finished anchor before it")
            node, values, height = self.anchors[str(event.anchor)]
            self.count(values, depth + height, place)
            return dataclasses.replace(node), height
        self.count(1, depth, place)
        if event.tag is not None and event.tag not in _TEXT_TAGS + _PLAIN_TAGS:
            raise InputError(
                f"{place}: the tag {event.tag} is not supported. Quote text that begins with `!`."
            )
        if isinstance(event, yaml.ScalarEvent):
            node, height = Node(event.value, place, not event.style and event.tag not in _TEXT_TAGS), 0
        else:
            children, height = [], 1
            while not isinstance(inner := next(self.events), yaml.CollectionEndEvent):
                child, below = self.node(inner, depth + 1)
                children.append(child)
                height = max(height, below + 1)
            node = Node(_mapping(children) if isinstance(event, yaml.MappingStartEvent) else children, place)
        if event.anchor is not None:
            self.anchors[event.anchor] = (node, self.values - before, height)
        return node, height

    def count(self, values: int, depth: int, place: str) -> None:
        self.values += values
        if depth > MAX_DEPTH:
            raise InputError(f"{place}: values are nested more than {MAX_DEPTH} levels deep")
        if self.values > MAX_VALUES:
            raise InputError(f"{place}: with its aliases expanded, the file has over {MAX_VALUES:,} values")

    def explain(self, error: yaml.MarkedYAMLError) -> InputError:
        mark = error.problem_mark
        lines = self.text.split("\n")
        line = lines[mark.line] if mark and mark.line < len(lines) else ""
        place = self.place(mark) if mark else self.source
        if re.match(r"[ -]*\t", line):
            return InputError(f"{place}: a tab is used to indent this line. YAML allows only spaces.")
        if line.startswith("```"):
            return InputError(f"{place}: this line is Markdown, not YAML. Remove it.")
        if "nesting depth" in str(error.problem):  # The parser reads ahead, and may notice first.
            return InputError(f"{place}: values are nested more than {MAX_DEPTH} levels deep")
        message = f"{place}: not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            message += f" ({error.context} that begins on line {error.context_mark.line + 1})"
        if mark and re.search(r"[^\s\[,:]\{$", line[: mark.column + 1]):
            message += '. Put quotes around text with braces, as in "-{level}".'
        elif "cron" in line and "*" in line:
            message += '. Put quotes around a cron expression, as in "*/5 * * * *".'
        return InputError(message)


def _mapping(children: list[Node]) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    merged: list[Node] = []
    for key, node in zip(children[::2], children[1::2], strict=True):
        if not key.is_scalar:
            raise key.error(
                f"a key must be a name, not {key.describe()}. Put quotes around text with braces."
            )
        if key.bare and key.value == "<<":
            merged += node.items()
        elif key.value in entries:
            raise key.error(
                f"duplicate key {shorten(key.value)!r}; it is also at {entries[key.value].key_place}"
            )
        else:
            node.key_place = key.place
            entries[key.value] = node
    for source in merged:
        for name, node in source.entries("what `<<` merges").items():
            entries.setdefault(name, node)
    return entries

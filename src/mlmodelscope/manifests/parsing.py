"""Bytes to a tree. The YAML library decodes and parses; limits, repeats and merges are settled here."""

import re
from typing import Any, NoReturn

import yaml
from yaml.reader import ReaderError

from mlmodelscope.manifests.report import Report
from mlmodelscope.manifests.tree import Element, Mapping, Scalar, Sequence, is_empty, plain

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 50_000
"""Keys and values in one manifest, with every alias expanded."""

QUOTE_RANGE = 'put the range in quotes, as in `version: ">=1.2"`'

_TOO_DEEP = f"values may nest at most {MAX_DEPTH} deep"
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in "str int float bool null map seq".split()}  # noqa: SIM905
_NO_BREAK_SPACE = re.compile(r"^ *(-|[\w-]+:)?\xa0")
_UNQUOTED_RANGE = re.compile(r"""\b(?:version|python)["']?\s*:\s+([>*!|][^#}]*)""")


class _Unreadable(Exception):
    """The finding is in the report, and reading cannot go on."""


def parse(report: Report) -> Mapping | None:
    """The document's top-level mapping, or None where the report says why there is none."""
    if len(report.text) > MAX_BYTES:
        report.lines = []
        hint = "a manifest names the model's files and does not hold them"
        report.add("error", "TOO_LARGE", 1, 1, f"a manifest may be at most {MAX_BYTES >> 20} MiB", hint)
        return None
    try:
        return _Builder(report).document()
    except _Unreadable:
        pass
    except ReaderError as error:
        line = report.text.count(b"\n", 0, error.position) + 1
        report.add(
            "error", "NOT_TEXT", line, 1, f"this is not text: {error.reason}", "save the file as UTF-8"
        )
    except yaml.MarkedYAMLError as error:
        _explain(error, report)
    except UnicodeError as error:
        report.add("error", "YAML_SYNTAX", 1, 1, f"this is not valid YAML: {error}")
    return None


def _explain(error: yaml.MarkedYAMLError, report: Report) -> None:
    assert error.problem_mark
    line, column = error.problem_mark.line + 1, error.problem_mark.column + 1
    source = report.source(line)
    if unquoted := _UNQUOTED_RANGE.search(source):
        _report_unquoted(report, line, unquoted)
        return
    problem = str(error.problem)
    if "nesting depth" in problem:
        report.add("error", "TOO_DEEP", line, column, _TOO_DEEP, "flatten them")
        return
    if "\t" in source[: column + 1]:
        hint = "indent with spaces, not tabs"
    elif pasted := [n for n, text in enumerate(report.lines[:line], 1) if _NO_BREAK_SPACE.search(text)]:
        hint = f"line {pasted[0]} has a no-break space, as text from a web page does; retype its spaces"
    elif source.startswith("```"):
        hint = "remove the Markdown fence"
    elif "escape" in problem or "hexdecimal" in problem:
        hint = "a backslash is special inside double quotes; use single quotes"
    elif "mapping values" in problem:
        hint = "check the indentation, and put text that holds `: ` in quotes"
    elif error.context_mark and error.context_mark.line + 1 != line:
        hint = f"check the indentation, quotes and brackets from line {error.context_mark.line + 1} on"
    else:
        hint = "check the indentation, quotes and brackets"
    if line > len(report.lines) and error.context_mark:
        line = min(error.context_mark.line + 1, len(report.lines))
        column = error.context_mark.column + 1
    report.add("error", "YAML_SYNTAX", line, column, f"this is not valid YAML: {problem}", hint)


def _report_unquoted(report: Report, line: int, unquoted: re.Match[str]) -> None:
    text = unquoted[1].strip()
    message = f"YAML does not read `{text}` as text"
    report.add("error", "UNQUOTED_RANGE", line, unquoted.start(1) + 1, message, f'quote it: "{text}"')


def combine(earlier: tuple[Scalar, Element], later: tuple[Scalar, Element], report: Report) -> Element:
    """The one value of a key that was written twice."""
    (first_key, first), (key, second) = earlier, later
    repeats = f"`{key.text}` on line {key.line} repeats `{first_key.text}` on line {first_key.line}"
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        report.add("warning", "DUPLICATE_KEY", key.line, key.column, repeats, "join the two into one")
        entries = dict(first.entries)
        for name, entry in second.entries.items():
            entries[name] = (entry[0], combine(entries[name], entry, report)) if name in entries else entry
        return Mapping(first.line, first.column, first.anchored, entries)
    if is_empty(first) or plain(first) == plain(second):
        report.add("warning", "DUPLICATE_KEY", key.line, key.column, repeats, "remove the earlier one")
    else:
        message = f"{repeats} with another value"
        report.add("error", "CONFLICTING_KEY", key.line, key.column, message, "keep the one that is right")
    return second


class _Builder:
    """Works from the parser's events, since the library's own composer has no limit on nesting."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._next: Any = yaml.CSafeLoader(report.text).get_event
        self._anchors: dict[str, tuple[Element, int, int]] = {}
        self._values = 0
        self._deepest = 0

    def document(self) -> Mapping:
        root: Element | None = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and not is_empty(element := self._element(event, 0)):
                if root is not None:
                    self._stop("SEVERAL_DOCUMENTS", element, "a second document starts", "give each a file")
                root = element
        if not isinstance(root, Mapping):
            message = "the file is empty" if root is None else "a manifest is made of `key: value` lines"
            hint = "`modelscope init MODEL_FILE` drafts a manifest"
            self._stop("NOT_A_MANIFEST", root or Element(1, 1, False), message, hint)
        return root

    def _element(self, event: Any, depth: int) -> Element:
        mark, kind, anchor = event.start_mark, type(event), event.anchor
        line, column = mark.line + 1, mark.column + 1
        if kind is yaml.AliasEvent:
            return self._alias(anchor, Element(line, column, False), depth)
        before = self._values
        self._values += 1
        if depth > self._deepest or before >= MAX_VALUES:
            self._check_limits(Element(line, column, False), depth)
        if anchor:
            deepest, self._deepest = self._deepest, depth
        if event.tag and event.tag not in _STANDARD_TAGS:
            self._refuse_tag(event.tag, Element(line, column, False))
        element: Element
        if kind is yaml.ScalarEvent:
            element = Scalar(line, column, bool(anchor), event.value, event.style, event.end_mark.line + 1)
        elif kind is yaml.MappingStartEvent:
            element = Mapping(line, column, bool(anchor), self._entries(depth + 1))
        else:
            element = Sequence(line, column, bool(anchor), [])
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                element.items.append(self._element(item, depth + 1))
        if anchor:
            self._anchors[anchor] = (element, self._values - before, self._deepest - depth)
            self._deepest = max(deepest, self._deepest)
        return element

    def _entries(self, depth: int) -> dict[str, tuple[Scalar, Element]]:
        entries: dict[str, tuple[Scalar, Element]] = {}
        merged: list[Element] = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, value = self._element(event, depth), self._element(self._next(), depth)
            if not isinstance(key, Scalar):
                self._stop(
                    "YAML_SYNTAX", key, "a key must be text", "put text that starts with `{` in quotes"
                )
            if key.text == "<<":
                merged += value.items if isinstance(value, Sequence) else [value]
            elif key.text in entries:
                entries[key.text] = (key, combine(entries[key.text], (key, value), self._report))
            else:
                entries[key.text] = (key, value)
        for source in merged:
            if not isinstance(source, Mapping):
                self._stop("YAML_SYNTAX", source, "`<<` merges only mappings", "write `<<: *anchor`")
            for name, entry in source.entries.items():
                entries.setdefault(name, entry)
        return entries

    def _alias(self, anchor: str, at: Element, depth: int) -> Element:
        if anchor not in self._anchors:
            hint = f"define `&{anchor}` earlier and outside this value, or put the text in quotes"
            self._stop("YAML_SYNTAX", at, f"`*{anchor}` refers to nothing", hint)
        element, values, height = self._anchors[anchor]
        self._values += values
        self._check_limits(at, depth + height)
        return element

    def _check_limits(self, at: Element, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            self._stop("TOO_DEEP", at, _TOO_DEEP, "flatten them")
        if self._values > MAX_VALUES:
            message = f"a manifest may hold at most {MAX_VALUES:,} values, with its aliases expanded"
            self._stop("TOO_MANY_VALUES", at, message, "keep data in files of their own")

    def _refuse_tag(self, tag: str, at: Element) -> NoReturn:
        if unquoted := _UNQUOTED_RANGE.search(self._report.source(at.line)):
            _report_unquoted(self._report, at.line, unquoted)
            raise _Unreadable
        self._stop("YAML_SYNTAX", at, f"the tag `{tag}` has no meaning here", "remove it, or quote the text")

    def _stop(self, code: str, at: Element, message: str, hint: str) -> NoReturn:
        self._report.add("error", code, at.line, at.column, message, hint)
        raise _Unreadable

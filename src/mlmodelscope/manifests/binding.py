"""Fits a tree to a model: checks each key, and gives each value the form that its field expects."""

from typing import Any

from mlmodelscope.manifests.findings import Level
from mlmodelscope.manifests.node import Node
from mlmodelscope.manifests.parsing import QUOTE_RANGE, combine
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.shapes import Shape, accepted_keys, field_shapes, sections
from mlmodelscope.manifests.suggestions import closest, listed, near_miss
from mlmodelscope.manifests.tree import Element, Mapping, Scalar, Sequence, plain

PLACEHOLDER = "FILL_IN"
"""Stands for what only the author knows. A manifest that holds it does not load."""

EXTENSION_PREFIX = "x-"

Data = dict[str, Any]

# Misplacing or misspelling these cannot change a prediction, and published manifests do both.
_HARMLESS = {"name", "version", "type", "description", "container", "url", "reference", "licence"}
_EXPECTED = {int: "a whole number", float: "a number", bool: "`true` or `false`", str: "text"}


def bind(root: Mapping, model: type[Node], report: Report) -> Data:
    """The tree as plain data under the fields' own names, without what is empty or unknown."""
    report.written[()] = (None, root)
    return _Binder(model, report).section(root, model, ())


class _Binder:
    def __init__(self, root: type[Node], report: Report) -> None:
        self._root = root
        self._report = report

    def section(self, mapping: Mapping, model: type[Node], path: KeyPath) -> Data:
        keys, shapes = accepted_keys(model), field_shapes(model)
        entries: dict[str, tuple[Scalar, Element]] = {}
        for spelling, entry in mapping.entries.items():
            name = keys.get(spelling)
            if name is None:
                self._unknown(*entry, model, mapping, path)
            elif name in entries:
                entries[name] = (entry[0], combine(entries[name], entry, self._report))
            else:
                entries[name] = entry
        return {
            name: value
            for name, (key, element) in entries.items()
            if (value := self._value(key, element, shapes[name], (*path, name))) is not None
        }

    def _value(self, key: Scalar | None, element: Element, shape: Shape, path: KeyPath) -> object:
        report = self._report
        report.written[path] = (key, element)
        if isinstance(element, Scalar):
            if element.is_empty:
                self._check_empty(element, path)
                return None
            if element.text == PLACEHOLDER:
                hint = f"replace {PLACEHOLDER} with this model's value"
                report.refuse("NOT_FILLED_IN", path, f"`{report.spelling(path)}` is not filled in", hint)
                return None
            if shape.kind == "scalar":
                return element.text.rstrip()
            if shape.kind == "choice":
                return self._choice(element.text.strip(), shape.choices, path)
        elif isinstance(element, Mapping):
            if shape.kind == "section":
                return self.section(element, shape.type, path)
            if shape.kind == "map" and shape.item:
                return self._map(element, shape.item, path)
        if shape.kind == "list" and shape.item:
            return self._list(element, shape.item, path)
        if shape.kind == "other":
            return plain(element)
        report.refuse(
            "WRONG_TYPE", path, f"`{report.spelling(path)}` must be {expected_form(shape)}", _form(shape)
        )
        return None

    def _list(self, element: Element, item: Shape, path: KeyPath) -> list[object] | None:
        elements = element.items if isinstance(element, Sequence) else [element]
        values = [self._value(None, each, item, (*path, index)) for index, each in enumerate(elements)]
        if None not in values:
            return values
        for index, value in enumerate(values):
            if value is None and item.type is not str:
                message = f"an item of `{self._report.spelling(path)}` is empty"
                self._report.refuse("WRONG_TYPE", (*path, index), message, "fill it in or remove it")
        if item.type is str:
            return [value for value in values if value is not None]
        if item.kind == "section":
            return [value or {} for value in values]
        self._report.silence(path)
        return None

    def _map(self, mapping: Mapping, item: Shape, path: KeyPath) -> Data:
        values = {name: self._value(*entry, item, (*path, name)) for name, entry in mapping.entries.items()}
        if item.type is str:
            return {name: value or "" for name, value in values.items()}
        return {name: value for name, value in values.items() if value is not None}

    def _choice(self, text: str, choices: tuple[str, ...], path: KeyPath) -> str | None:
        for choice in choices:
            if text.lower() == choice.lower():
                return choice
        close = closest(text, choices)
        hint = f"did you mean `{close}`?" if close else f"write one of {listed(choices)}"
        message = f"`{text}` is not a known `{self._report.spelling(path)}`"
        self._report.refuse("UNKNOWN_VALUE", path, message, hint)
        return None

    def _check_empty(self, scalar: Scalar, path: KeyPath) -> None:
        if scalar.style == ">" and self._report.source(scalar.line)[scalar.column :][:1].isdigit():
            message = "YAML reads `>` and a digit as the start of an empty block, so this value is empty"
            self._report.refuse("UNQUOTED_RANGE", path, message, QUOTE_RANGE)

    def _unknown(self, key: Scalar, value: Element, model: type[Node], among: Mapping, path: KeyPath) -> None:
        word, known, report = key.text, accepted_keys(model), self._report
        at, message = (key.line, key.column), f"`{word}` is not a known key"
        if not model.closed and word.startswith(EXTENSION_PREFIX):
            return
        if "\xa0" in word:
            report.add("error", "YAML_SYNTAX", *at, "this key holds a no-break space", "retype its spaces")
            return
        homes = [home for home, other in sections(self._root) if word in accepted_keys(other)]
        harmless = not model.closed and (word in _HARMLESS or value.anchored)
        meant = near_miss(word, known)
        if meant and not (homes and closest(word, [meant], 0.9) is None):
            level: Level = "warning" if not model.closed and word in _HARMLESS else "error"
            report.add(level, "MISSPELT_KEY", *at, message, f"did you mean `{meant}`?")
            if level == "error" and meant not in among.entries:
                report.silence((*path, known[meant]))
        elif homes and not harmless and word not in _HARMLESS:
            where = " or ".join(f"under `{home}`" if home else "at the top level" for home in homes)
            report.add("error", "MISPLACED_KEY", *at, f"`{word}` is not read here", f"it belongs {where}")
        elif model.closed:
            close = closest(word, known)
            hint = f"did you mean `{close}`?" if close else f"the keys here are {listed(current_keys(model))}"
            report.add("error", "UNKNOWN_KEY", *at, message, hint)
        elif not harmless and (settings := self._settings_in(value)):
            close = closest(word, known)
            hint = f"did you mean `{close}`?" if close else "move them to where they belong"
            report.add(
                "error", "MISSPELT_KEY", *at, f"{message}, so {listed(settings)} would be ignored", hint
            )
        elif not value.anchored:
            hint = f"remove it, move it under `attributes`, or name it `{EXTENSION_PREFIX}{word}`"
            report.add("warning", "STRAY_KEY", *at, f"{message} and is ignored", hint)

    def _settings_in(self, value: Element) -> list[str]:
        """The keys under an unknown one that would have had an effect elsewhere."""
        keys = value.entries if isinstance(value, Mapping) else {}
        known = {key for _, model in sections(self._root) if model.closed for key in accepted_keys(model)}
        return [key for key in keys if key in known and key not in _HARMLESS]


def current_keys(model: type[Node]) -> list[str]:
    return [name for name, field in model.model_fields.items() if not field.exclude]


def expected_form(shape: Shape) -> str:
    if shape.kind == "scalar":
        return _EXPECTED[shape.type]
    return f"one of {listed(shape.choices)}" if shape.choices else "a mapping of keys to values"


def _form(shape: Shape) -> str:
    if shape.kind == "section":
        return f"indent its keys below it: {listed(current_keys(shape.type))}"
    if shape.kind == "map":
        return "indent `key: value` lines below it"
    return "write one value; put text that holds `: ` or starts with a bracket in quotes"

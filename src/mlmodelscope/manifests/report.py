"""Collects one manifest's findings, and knows where each of its keys was written."""

import re
from functools import cached_property

from yaml.reader import Reader, ReaderError

from mlmodelscope.manifests.findings import Finding, Level
from mlmodelscope.manifests.tree import Element, Scalar
from mlmodelscope.manifests.urls import public_url

KeyPath = tuple[str | int, ...]
"""A place in the internal form, such as `("inputs", 0, "type")`."""

_MAX_QUOTED = 1000
_URL = re.compile(r"://[^\s'\"`]+")


class Report:
    def __init__(self, text: bytes, location: str) -> None:
        self.text = text
        self.location = location
        self.findings: list[Finding] = []
        self.written: dict[KeyPath, tuple[Scalar | None, Element]] = {}
        """Each value with its key, which the document and a list's items lack."""
        self._refused: set[KeyPath] = set()

    @cached_property
    def lines(self) -> list[str]:
        try:
            text: str = Reader(self.text).buffer.removesuffix("\0")
        except ReaderError:
            text = self.text.decode(errors="replace")
        return text.removeprefix("\ufeff").splitlines()

    @property
    def is_for_original(self) -> bool:
        """It names its labels as only the original's first two generations do."""
        has_old_labels = ("outputs", 0, "parameters", "features_url") in self.written
        return has_old_labels and self.spelling(("outputs",)) == "output"

    def source(self, line: int) -> str:
        return self.lines[line - 1] if line <= len(self.lines) else ""

    def add(self, level: Level, code: str, line: int, column: int, message: str, hint: str = "") -> None:
        self.findings.append(self._finding(level, code, line, column, message, hint))

    def error(self, code: str, path: KeyPath, message: str, hint: str = "") -> None:
        self._add_at("error", code, path, message, hint)

    def warning(self, code: str, path: KeyPath, message: str, hint: str = "") -> None:
        self._add_at("warning", code, path, message, hint)

    def doubt(self, code: str, path: KeyPath, message: str, hint: str) -> None:
        """An error, except in a manifest written for the original, which keeps the meaning that it had."""
        self._add_at("warning" if self.is_for_original else "error", code, path, message, hint)

    def refuse(self, code: str, path: KeyPath, message: str, hint: str = "") -> None:
        """An error that makes a value unusable, so that nothing more is said about it."""
        self.error(code, path, message, hint)
        self.silence(path)

    def silence(self, path: KeyPath) -> None:
        self._refused.add(path)

    def is_refused(self, path: KeyPath) -> bool:
        return bool(self._refused) and any(path[:end] in self._refused for end in range(len(path) + 1))

    def has_refused_within(self, key: str) -> bool:
        return any(path[:1] == (key,) for path in self._refused)

    def spelling(self, path: KeyPath) -> str:
        """The key as its author wrote it. A list's item goes by the list's key."""
        while path and isinstance(path[-1], int):
            path = path[:-1]
        key = self.written[path][0] if path in self.written else None
        return key.text if key else str(path[-1]) if path else "the manifest"

    def finding(self, level: Level, code: str, path: KeyPath, message: str, hint: str = "") -> Finding:
        """A finding at a value, or at the nearest key above it where the value was not written."""
        nearest = path
        while nearest not in self.written:
            nearest = nearest[:-1]
        key, value = self.written[nearest]
        at = key if key and (nearest != path or key.line != value.line) else value
        return self._finding(level, code, at.line, at.column, message, hint)

    def _add_at(self, level: Level, code: str, path: KeyPath, message: str, hint: str) -> None:
        if not self.is_refused(path):
            self.findings.append(self.finding(level, code, path, message, hint))

    def _finding(self, level: Level, code: str, line: int, column: int, message: str, hint: str) -> Finding:
        message, source = (_without_secrets(text[:_MAX_QUOTED]) for text in (message, self.source(line)))
        return Finding(level, code, message, hint[:_MAX_QUOTED], self.location, line, column, source)


def _without_secrets(text: str) -> str:
    """Findings end up in CI logs, and a URL may hold a password or a signature."""
    if "@" not in text and "?" not in text:
        return text
    return _URL.sub(lambda url: public_url(f"https{url[0]}").removeprefix("https"), text)

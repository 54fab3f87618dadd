"""YAML as it was written: every scalar is text, and every element knows its line."""

from dataclasses import dataclass


@dataclass(slots=True)
class Element:
    line: int
    column: int
    anchored: bool


@dataclass(slots=True)
class Scalar(Element):
    text: str
    style: str
    """`|`, `>`, a quotation mark, or nothing for a plain scalar."""
    end_line: int

    @property
    def is_empty(self) -> bool:
        return not self.text.strip() or (not self.style and self.text in ("~", "null", "Null", "NULL"))


@dataclass(slots=True)
class Sequence(Element):
    items: list[Element]


@dataclass(slots=True)
class Mapping(Element):
    entries: dict[str, tuple[Scalar, Element]]


def is_empty(element: Element) -> bool:
    return isinstance(element, Scalar) and element.is_empty


def plain(element: Element) -> object:
    """The element as text, lists and dictionaries."""
    if isinstance(element, Mapping):
        return {name: plain(value) for name, (_, value) in element.entries.items()}
    if isinstance(element, Sequence):
        return [plain(item) for item in element.items]
    assert isinstance(element, Scalar)
    return None if element.is_empty else element.text

"""What is wrong with a manifest, and where."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from mlmodelscope.errors import ManifestError
from mlmodelscope.printing import printable

Level = Literal["error", "warning"]

_SHOWN_WIDTH = 160


@dataclass(frozen=True)
class Finding:
    """One mistake. An error stops the manifest from loading; a warning does not."""

    level: Level
    code: str
    message: str
    hint: str
    """How to mend it."""
    path: str
    """The manifest, or its hooks file."""
    line: int = 1
    column: int = 1
    source: str = ""
    """The text of that line."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def __str__(self) -> str:
        return printable(f"{self.place}: {self.level} [{self.code}] {self.message}") + self.details()

    def details(self) -> str:
        """The source line with a mark under the column, then the fix; each after a line break."""
        lines = []
        if self.source.strip() and self.column <= len(self.source) + 1:
            start = max(0, self.column - _SHOWN_WIDTH)
            shown = self.source[start : start + _SHOWN_WIDTH].rstrip()
            lines += [f"{self.line:>5} | {shown}", f"{'':>5} | {'^':>{self.column - start}}"]
        if self.hint:
            lines.append(f"{'':>5} = {self.hint}")
        return "".join(f"\n{printable(line)}" for line in lines)

    def to_json(self) -> dict[str, str | int]:
        message = f"{self.message}; {self.hint}" if self.hint else self.message
        return {**vars(self), "message": message}


def in_order(findings: Iterable[Finding], path: str) -> tuple[Finding, ...]:
    """Each once, by line: those of the manifest at `path`, then those of its hooks file."""
    return tuple(
        sorted(dict.fromkeys(findings), key=lambda each: (each.path != path, each.line, each.column))
    )


class InvalidManifestError(ManifestError):
    """A manifest that cannot load. It takes its code and place from the first of its `findings`."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        first, *others = self.findings = tuple(findings)
        hint = first.details() + "".join(f"\n{finding}" for finding in others)
        super().__init__(
            printable(first.message), code=first.code, place=first.place, hint=hint.removeprefix("\n")
        )

    def __reduce__(self) -> tuple[type[Self], tuple[tuple[Finding, ...]]]:
        return type(self), (self.findings,)

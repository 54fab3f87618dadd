"""The fenced blocks of the README and the manual."""

import re
from dataclasses import dataclass

from support.models import ROOT

# The benchmarks that performance.md shows take hours, and need their peers installed.
PAGES = [
    path.relative_to(ROOT).as_posix()
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if path.name != "performance.md"
]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks_of(page):
    text = (ROOT / page).read_text()
    return [
        Block(page, text.count("\n", 0, fence.start()) + 1, fence["language"], fence["text"])
        for fence in re.finditer(r"^ *```(?P<language>\S*)\n(?P<text>.*?)^ *```$", text, re.M | re.S)
    ]

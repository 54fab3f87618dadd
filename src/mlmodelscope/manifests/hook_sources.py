"""Finds a model's code, in the manifest or in a file beside it, and compiles it."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path, PureWindowsPath

from mlmodelscope.errors import ManifestError, ModelscopeError
from mlmodelscope.manifests.documents import HookSource, Origin
from mlmodelscope.manifests.findings import Finding, Level
from mlmodelscope.manifests.parsing import MAX_BYTES
from mlmodelscope.manifests.python_source import Outline, outline
from mlmodelscope.manifests.report import Report
from mlmodelscope.manifests.tree import Scalar

ReadBeside = Callable[[str], bytes]
"""Gives the content of a file that a manifest names by a path relative to itself."""

MAX_READ_BYTES = 16 << 20
"""The largest file that loading reads, which is the hashes of many golden cases."""

_USE_LITERAL = "start the block with `|`, which keeps its lines apart"


@dataclass(frozen=True)
class Module:
    key: str
    """The manifest's key that holds or names it."""
    source: HookSource
    report: Report
    keeps_lines: bool = True
    """Each line of the code is a line of its file, which is not so in quoted text."""

    @property
    def outline(self) -> Outline:
        return outline(self.source.code)

    def add(self, level: Level, code: str, line: int, message: str, hint: str, column: int = 0) -> None:
        """A finding at a line of the code, shown at its place in the file."""
        lines = self.source.code.split("\n")
        line = min(line, len(lines)) if self.keeps_lines else 1
        number = self.source.first_line + line - 1
        shown = lines[line - 1] if self.key == "hooks" else self.report.source(number)
        if column and self.keeps_lines:
            column += len(shown) - len(lines[line - 1])
        else:
            column = len(shown) - len(shown.lstrip()) + 1
        finding = Finding(level, code, message, hint, self.source.filename, number, max(column, 1), shown)
        self.report.findings.append(finding)


def inline_module(key: str, report: Report) -> Module | None:
    """The code under a hook's key, or None where the report says why it is unusable."""
    _, scalar = report.written[(key,)]
    assert isinstance(scalar, Scalar)
    code, in_block = scalar.text, scalar.style in ("|", ">")
    if scalar.style == ">":
        # The block as it was typed, whose line numbers are the file's.
        block = report.lines[scalar.line : scalar.end_line]
        indent = next((line[: len(line) - len(line.lstrip(" "))] for line in block if line.strip()), "")
        if block and scalar.end_line <= len(report.lines) and not block[-1].startswith(indent):
            block.pop()
        code = textwrap.dedent("\n".join(block)) + "\n"
        if _filled_lines(code) != _filled_lines(scalar.text):
            report.refuse("FOLDED_HOOK", (key,), f"`>` joins the lines of `{key}` into one", _USE_LITERAL)
            return None
    source = HookSource(code, report.location, scalar.line + in_block)
    module = _compiled(Module(key, source, report, in_block), "mend the Python" if in_block else _USE_LITERAL)
    if module and scalar.style == ">":
        message = f"`>` will join any two unindented lines of `{key}`"
        report.warning("FOLDED_HOOK", (key,), message, _USE_LITERAL)
    return module


def file_module(name: str, origin: Origin, read_beside: ReadBeside | None, report: Report) -> Module | None:
    """The code in the `hooks` file, or None where the report says why it is unusable."""
    try:
        content = read_beside_manifest(name, origin, read_beside)
        if len(content) > MAX_BYTES:
            raise ManifestError(f"it is larger than {MAX_BYTES >> 20} MiB")
        code = decode_source(content)
    except (ModelscopeError, OSError, SyntaxError, ValueError, LookupError, RuntimeError) as error:
        reason = getattr(error, "cause", None) or getattr(error, "strerror", None) or error
        hint = "name a UTF-8 Python file beside the manifest, or write the hooks in the manifest"
        report.refuse("HOOKS_FILE", ("hooks",), f"cannot read the hooks file `{name}`: {reason}", hint)
        return None
    filename = str(origin.folder / name) if origin.folder else name
    return _compiled(Module("hooks", HookSource(code, filename, 1), report), "mend the Python")


def read_beside_manifest(name: str, origin: Origin, read_beside: ReadBeside | None) -> bytes:
    leaves = ManifestError("a manifest from elsewhere may name only files in its own folder")
    if origin.kind != "file":
        # This form of path knows the separators and roots of every system.
        path = PureWindowsPath(name)
        if path.anchor or ".." in path.parts or ":" in name:
            raise leaves
    if read_beside:
        return read_beside(name)
    if origin.folder is None:
        raise ManifestError("this manifest has no folder to hold it")
    file = (origin.folder / name).resolve()
    if origin.kind != "file" and not file.is_relative_to(origin.folder.resolve()):
        raise leaves
    if file.exists() and not file.is_file():
        raise ManifestError("it is not a file")
    return read_limited(file)


def read_limited(path: Path) -> bytes:
    """A file's content, or just enough of it to show that it is past the limit."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
        return start + file.read(MAX_READ_BYTES) if len(start) == 1 << 16 else start


def _compiled(module: Module, hint: str) -> Module | None:
    try:
        outline(module.source.code)
    except SyntaxError as error:
        message = f"`{module.key}` does not compile: {error.msg}"
        module.add("error", "HOOK_SYNTAX", error.lineno or 1, message, hint, error.offset or 0)
        return None
    return module


def _filled_lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.splitlines())

"""Runs a model's hooks in one namespace of their own."""

import inspect
import io
import linecache
import os
import sys
import types
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Sequence

from .failures import Failure, summarize_with_lines
from .graphs import Graphs
from .hook_context import Context, InputFile

_AT_START = ("before_preprocess", "before_postprocess")
_AT_STOP = ("after_preprocess", "after_postprocess")
_STEPS = ("preprocess", "postprocess")
# Before Python 3.10, `open` takes whatever has `__int__` for a descriptor, unless it is too large.
_FIRST_POSITION = 1 << 31


class HookRunner:
    def __init__(
        self, sources: List[Dict[str, Any]], names: List[str], context: Dict[str, Any], graphs: Graphs
    ) -> None:
        self._context: Dict[str, Any] = dict(context, graphs=graphs)
        self._dataset: Dict[int, str] = {}
        self._files_seen = 0
        module = sys.modules["manifest_hooks"] = types.ModuleType("manifest_hooks")
        namespace = vars(module)
        namespace["dataset"] = self._dataset
        for source in sources:
            _guarded("the hooks' code", exec, _compile(**source), namespace)
        self._hooks: Dict[str, Callable[..., Any]] = {}
        for name in names:
            if not callable(namespace.get(name)):
                raise Failure("HOOK_FAILED", f"the hooks' code left no function named {name}")
            self._hooks[name] = namespace[name]
        wrappers = [name for name in _AT_START + _AT_STOP if name in names and self._takes_arguments(name)]
        self.per_request = wrappers + [name for name in _STEPS if name in names]

    def load(self) -> Any:
        if "load" not in self._hooks:
            return None
        model = _guarded("load", self._hooks["load"], self._new_context([]))
        if model is not None and not callable(model):
            raise Failure("HOOK_FAILED", f"load returned a {type(model).__name__}, which is not callable")
        return model

    def start(self) -> None:
        self._call_once(_AT_START)

    def stop(self) -> None:
        self._call_once(_AT_STOP)

    def call(
        self, name: str, data: Any, geometries: List[Optional[Dict[str, Any]]], suffix: Optional[str] = None
    ) -> Dict[str, Any]:
        """With `suffix`, `data` is the content of a file, and the hook gets that file's path."""
        if suffix is not None:
            data = self._write_input(data, suffix)
        context = self._new_context(geometries)
        returned = _guarded(name, self._hooks[name], context, data)
        if name == "before_preprocess" and suffix is not None:
            returned = _guarded(name, _file_content, returned)
        return {"data": returned, "geometry": context["geometry"]}

    def _takes_arguments(self, name: str) -> bool:
        return bool(inspect.signature(self._hooks[name]).parameters)

    def _call_once(self, names: Sequence[str]) -> None:
        for name in names:
            if name in self._hooks and name not in self.per_request:
                _guarded(name, self._hooks[name])

    def _new_context(self, geometries: List[Optional[Dict[str, Any]]]) -> Context:
        only_geometry = geometries[0] if len(geometries) == 1 else None
        return Context(self._context, geometry=only_geometry, geometries=geometries)

    def _write_input(self, content: bytes, suffix: str) -> InputFile:
        path = InputFile(Path(self._context["scratch"], f"input-{self._files_seen}{suffix}"))
        path.position = _FIRST_POSITION + self._files_seen
        self._files_seen += 1
        Path(path).write_bytes(content)
        self._dataset[path.position] = str(path)
        return path

    def forget_inputs(self) -> None:
        for path in map(Path, self._dataset.values()):
            if path.exists():
                path.unlink()
        self._dataset.clear()


def _compile(code: str, filename: str, first_line: int) -> types.CodeType:
    """Compiled at its own lines, which tracebacks can quote even where the file is out of reach."""
    lines = linecache.cache.setdefault(filename, (0, None, [], filename))[2]  # type: ignore[misc]
    own_lines = code.splitlines(keepends=True)
    lines.extend(["\n"] * (first_line - 1 - len(lines)))
    lines[first_line - 1 : first_line - 1 + len(own_lines)] = own_lines
    return _guarded("the hooks' code", compile, "\n" * (first_line - 1) + code, filename, "exec")  # type: ignore[no-any-return]


def _guarded(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        raise Failure("HOOK_FAILED", f"{name} raised {summarize_with_lines(error)}") from None


def _file_content(replacement: Any) -> Any:
    """A file's replacement may be a path, a Pillow image, or whatever a caller could pass."""
    if isinstance(replacement, (str, os.PathLike)):
        return Path(replacement).read_bytes()
    if hasattr(replacement, "getbands"):
        encoded = io.BytesIO()
        picture = replacement.convert("RGB") if replacement.mode == "CMYK" else replacement
        picture.save(encoded, "PNG", compress_level=0)
        return encoded.getvalue()
    return replacement

"""Finds out which golden cases have been recorded, from the hashes file beside the manifest."""

import json
import re
from typing import Any

from mlmodelscope.errors import ModelError, ModelscopeError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.documents import Origin
from mlmodelscope.manifests.goldens import BASELINE_SUFFIX, HASHES_FILE, GoldenCase
from mlmodelscope.manifests.hook_sources import MAX_READ_BYTES, ReadBeside, read_beside_manifest
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import Report

FORMAT_VERSION = 1
"""Of the hashes file, and of the baseline files that it lists."""

Hashes = dict[str, dict[str, Any]]
"""Each recorded case's entry."""


def named_cases(manifest: Manifest) -> list[tuple[str, GoldenCase]]:
    return [
        (case.name or _default_name(case, number), case) for number, case in enumerate(manifest.goldens, 1)
    ]


def baselines_folder(manifest: Manifest) -> str:
    """Relative to the manifest."""
    return manifest.baselines_path.rstrip("/") or f"goldens/{_as_file_name(manifest.name)}"


def parse_hashes(content: bytes) -> Hashes:
    """Raises ValueError for a damaged file, and ModelError for one that a newer release wrote."""
    if len(content) > MAX_READ_BYTES:
        raise ValueError(f"it is larger than {MAX_READ_BYTES >> 20} MiB")
    try:
        written = json.loads(content)
    except RecursionError:
        written = None
    version, cases = (written.get(key) if isinstance(written, dict) else None for key in ("format", "cases"))
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelError.newer_format(version, FORMAT_VERSION, HASHES_FILE)
    if version != FORMAT_VERSION:
        raise ValueError("it states no `format`")
    if not isinstance(cases, dict) or not all(isinstance(entry, dict) for entry in cases.values()):
        raise ValueError("its `cases` are not a map from names to hashes")
    return cases


def dump_hashes(cases: Hashes) -> bytes:
    return json.dumps({"format": FORMAT_VERSION, "cases": cases}, indent=2).encode() + b"\n"


def find_baselines(
    manifest: Manifest, origin: Origin, read_beside: ReadBeside | None, report: Report
) -> tuple[str, ...]:
    """The files in the baselines' folder. Their state never stops a model from loading: `test` judges it."""
    if not manifest.goldens or report.is_refused(("baselines_path",)):
        return ()
    folder = baselines_folder(manifest)
    try:
        content = read_beside_manifest(f"{folder}/{HASHES_FILE}", origin, read_beside)
    except (ModelscopeError, OSError, RuntimeError):
        return ()
    try:
        recorded = parse_hashes(content)
    except (ValueError, ModelError):
        return (HASHES_FILE,)
    files = [name + BASELINE_SUFFIX for name, _ in named_cases(manifest) if name in recorded]
    if origin.folder and not read_beside:
        files = [name for name in files if (origin.folder / folder / name).is_file()]
    return (HASHES_FILE, *files)


def _default_name(case: GoldenCase, number: int) -> str:
    name = urls.last_segment(case.input) if case.input else ""
    return _as_file_name(name[: len(name) - len(case.input_suffix)]) or f"case-{number}"


def _as_file_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name).lstrip(".-")[:100]

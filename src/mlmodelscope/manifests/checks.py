"""Mistakes in a manifest's identity, attributes and recipe."""

import re
from collections.abc import Callable
from datetime import datetime

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.framework import FrameworkManifest
from mlmodelscope.manifests.image_checks import WELL_KNOWN_FRAMEWORKS, check_containers
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.requirements import check_requirements
from mlmodelscope.manifests.shapes import accepted_keys
from mlmodelscope.manifests.suggestions import closest
from mlmodelscope.versions import parse_model_version, parse_range, parse_version

_MAX_NAME = 128
_PLAIN_WORDS = ("name", "version", "description", "license", "model")


def check_model(manifest: Manifest, report: Report) -> None:
    _check_name(manifest.name, ("name",), report)
    _check_name(manifest.framework.name, ("framework", "name"), report)
    _check_framework_spelling(manifest.framework.name, report)
    check_parses(parse_model_version, manifest.version, ("version",), report)
    check_parses(parse_range, manifest.framework.version, ("framework", "version"), report)
    check_containers(manifest.container, manifest.framework.name, report)
    if not manifest.license:
        report.warning("NO_LICENSE", ("license",), "the model's licence is not stated", "add `license`")
    for key, value in manifest.attributes.items():
        _check_attribute(key, value, report)


def _check_attribute(key: str, value: str, report: Report) -> None:
    if key not in accepted_keys(Manifest) or key in _PLAIN_WORDS:
        return
    path, message = ("attributes", key), f"`{key}` has no effect under `attributes`"
    if f"def {key}(" in value or (key == "hooks" and value.endswith(".py")):
        report.error("MISPLACED_KEY", path, message, "it belongs at the top level")
    else:
        report.warning("STRAY_KEY", path, message, "if it is meant as a setting, move it to the top level")


def check_framework(manifest: FrameworkManifest, report: Report) -> None:
    _check_name(manifest.name, ("name",), report)
    check_parses(parse_version, manifest.version, ("version",), report)
    check_containers(manifest.container, manifest.name, report)
    if not (recipe := manifest.recipe):
        if not manifest.container:
            message = "read as a framework manifest, this gives no way to run the framework"
            hint = "add `container` or `recipe`; a model needs `framework`, `inputs`, `outputs` and `model`"
            report.warning("NO_RUNTIME", ("recipe",), message, hint)
        return
    check_requirements(recipe.packages, ("recipe", "packages"), report)
    check_requirements(recipe.gpu_packages, ("recipe", "gpu_packages"), report)
    check_requirements(recipe.without, ("recipe", "without"), report)
    if manifest.adapter_code:
        _check_adapter_code(manifest.adapter_code, report)
    forms: list[tuple[KeyPath, str, str, str]] = [
        (("adapter",), recipe.adapter, r"[\w-]+", "onnxruntime"),
        (("python",), recipe.python, r"[<>=!~\d][<>=!~\d.,* ]*", ">=3.11,<3.15"),
        (("index",), recipe.index, r"(https?://\S+)?", "https://example.org/simple"),
    ]
    forms += [
        (("platforms", i), each, r"\w+/[\w-]+", "linux/amd64") for i, each in enumerate(recipe.platforms)
    ]
    for path, value, pattern, example in forms:
        if not re.fullmatch(pattern, value):
            message = f"`{value}` is not valid in `{path[0]}`"
            report.error("BAD_VALUE", ("recipe", *path), message, f"write it like `{example}`")
    if recipe.substitute:
        check_parses(parse_version, recipe.substitute, ("recipe", "substitute"), report)
    try:
        datetime.fromisoformat(recipe.exclude_newer or "2000-01-01")
    except ValueError:
        message = f"`{recipe.exclude_newer}` is not a date"
        report.error("BAD_VALUE", ("recipe", "exclude_newer"), message, "write it like `2021-06-30`")


def _check_adapter_code(code: str, report: Report) -> None:
    from mlmodelscope.manifests.python_source import outline

    try:
        outline(code)
    except SyntaxError as error:
        message = f"`adapter_code` does not compile: {error.msg}, on its line {error.lineno}"
        report.error("BAD_VALUE", ("adapter_code",), message, "write it as Python, in a `|` block")


def _check_name(name: str, path: KeyPath, report: Report) -> None:
    # Names become parts of references, URLs and file names.
    if len(name) > _MAX_NAME or not name.isprintable() or re.search(r"[/\\@]|^[\s.]", name):
        hint = f"use up to {_MAX_NAME} characters, without `/`, `\\` or `@`, and with no `.` first"
        report.error("BAD_NAME", path, f"`{name[:_MAX_NAME]}` cannot be a name", hint)


def _check_framework_spelling(name: str, report: Report) -> None:
    # A registry may hold any framework, so only a near miss of a well-known one is suspect.
    is_variant = name.lower().startswith(tuple(WELL_KNOWN_FRAMEWORKS))
    if not is_variant and (meant := closest(name, WELL_KNOWN_FRAMEWORKS, 0.85)):
        message = f"`{name}` is not a well-known framework"
        report.warning("UNKNOWN_FRAMEWORK", ("framework", "name"), message, f"did you mean `{meant}`?")


def check_parses(parser: Callable[[str], object], text: str, path: KeyPath, report: Report) -> None:
    try:
        parser(text)
    except ManifestError as error:
        report.refuse(error.code, path, error.cause, error.hint)

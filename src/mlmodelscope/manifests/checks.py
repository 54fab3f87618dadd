"""Mistakes in a manifest's identity, containers, files and recipe."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.framework import DeviceImages, FrameworkManifest
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.requirements import check_requirements
from mlmodelscope.manifests.shapes import accepted_keys
from mlmodelscope.manifests.suggestions import closest
from mlmodelscope.versions import parse_model_version, parse_range, parse_version

_MAX_NAME = 128
_PLAIN_WORDS = ("name", "version", "description", "license", "model")
_FRAMEWORKS = {"caffe", "caffe2", "cntk", "mxnet", "onnxruntime", "pytorch", "tensorflow", "tensorrt"}
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"(?:(?:[\w-]+(?:\.[\w-]+)+|localhost|\[[0-9a-fA-F:]+\])(?::\d+)?|[\w-]+:\d+)"
IMAGE_NAME = re.compile(
    rf"(?:(?P<host>{_HOST})/)?(?P<repository>{_COMPONENT}(?:/{_COMPONENT})*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>[a-z0-9]+:[0-9a-f]{32,}))?",
    re.ASCII,
)


def check_model(manifest: Manifest, report: Report) -> None:
    _check_name(manifest.name, ("name",), report)
    _check_name(manifest.framework.name, ("framework", "name"), report)
    _check_framework_spelling(manifest.framework.name, report)
    check_parses(parse_model_version, manifest.version, ("version",), report)
    check_parses(parse_range, manifest.framework.version, ("framework", "version"), report)
    _check_containers(manifest.container, manifest.framework.name, report)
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
    _check_containers(manifest.container, manifest.name, report)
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
    is_variant = name.lower().startswith(tuple(_FRAMEWORKS))
    if not is_variant and (meant := closest(name, _FRAMEWORKS, 0.85)):
        message = f"`{name}` is not a well-known framework"
        report.warning("UNKNOWN_FRAMEWORK", ("framework", "name"), message, f"did you mean `{meant}`?")


def check_parses(parser: Callable[[str], object], text: str, path: KeyPath, report: Report) -> None:
    try:
        parser(text)
    except ManifestError as error:
        report.refuse(error.code, path, error.cause, error.hint)


def _check_containers(container: dict[str, DeviceImages], framework: str, report: Report) -> None:
    foreign = []
    for arch, images in container.items():
        for device, image in (("cpu", images.cpu), ("gpu", images.gpu)):
            path = ("container", arch, device)
            if image and not is_image_name(image):
                hint = "write `[host/]repository[:tag]`, with the repository in lower case"
                report.warning("BAD_IMAGE_NAME", path, f"Docker would refuse the name `{image}`", hint)
            named = _words(image) & _FRAMEWORKS
            if named and named.isdisjoint(_words(framework)):
                foreign.append((path, f"`{image}` looks like an image of {min(named)}, not of {framework}"))
        if _words(images.gpu) & {"cpu", "gpu"} == {"cpu"}:
            if "gpu" in _words(images.cpu):
                message = f"the `cpu` and `gpu` images of `{arch}` look swapped"
                report.warning("SWAPPED_IMAGES", ("container", arch, "cpu"), message, "exchange the two")
            else:
                message = f"the `gpu` image of `{arch}` looks like one for CPUs"
                report.warning(
                    "SWAPPED_IMAGES", ("container", arch, "gpu"), message, "name an image for GPUs"
                )
    if foreign:
        report.warning("FOREIGN_IMAGE", *foreign[0], f"name images of {framework}, or remove `container`")


@lru_cache(maxsize=256)
def _words(name: str) -> frozenset[str]:
    return frozenset(re.split(r"[^a-z0-9]+", name.rpartition("/")[2].lower()))


def is_image_name(image: str) -> bool:
    return len(image) < 512 and IMAGE_NAME.fullmatch(image) is not None

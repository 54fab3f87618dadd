"""Mistakes in a manifest's identity, containers, files and recipe."""

import re
from collections.abc import Callable
from datetime import datetime

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.framework import DeviceImages, FrameworkManifest
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.requirements import check_requirements
from mlmodelscope.manifests.shapes import accepted_keys
from mlmodelscope.versions import parse_range, parse_version

_MAX_NAME = 128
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
    if manifest.version != "latest":
        _check_parses(parse_version, manifest.version, "BAD_VERSION", ("version",), report)
    _check_parses(parse_range, manifest.framework.version, "BAD_RANGE", ("framework", "version"), report)
    _check_containers(manifest.container, manifest.framework.name, report)
    _check_files(manifest, report)
    if not manifest.license:
        report.warning("NO_LICENSE", ("license",), "the model's licence is not stated", "add `license`")
    for key in manifest.attributes:
        if key in accepted_keys(Manifest) and key not in (
            "name",
            "version",
            "description",
            "license",
            "model",
        ):
            hint = "if it is meant as a setting, move it to the top level"
            report.warning(
                "STRAY_KEY", ("attributes", key), f"`{key}` has no effect under `attributes`", hint
            )


def check_framework(manifest: FrameworkManifest, report: Report) -> None:
    _check_name(manifest.name, ("name",), report)
    _check_parses(parse_version, manifest.version, "BAD_VERSION", ("version",), report)
    _check_containers(manifest.container, manifest.name, report)
    if not (recipe := manifest.recipe):
        if not manifest.container:
            message = "read as a framework manifest, this gives no way to run the framework"
            hint = "add `container` or `recipe`; a model needs `framework`, `inputs`, `outputs` and `model`"
            report.warning("NO_RUNTIME", ("recipe",), message, hint)
        return
    check_requirements(recipe.packages, ("recipe", "packages"), report)
    check_requirements(recipe.gpu_packages, ("recipe", "gpu_packages"), report)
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
        _check_parses(parse_version, recipe.substitute, "BAD_VERSION", ("recipe", "substitute"), report)
    try:
        datetime.fromisoformat(recipe.exclude_newer or "2000-01-01")
    except ValueError:
        message = f"`{recipe.exclude_newer}` is not a date"
        report.error("BAD_VALUE", ("recipe", "exclude_newer"), message, "write it like `2021-06-30`")


def _check_name(name: str, path: KeyPath, report: Report) -> None:
    # Names become parts of references, URLs and file names.
    if len(name) > _MAX_NAME or not name.isprintable() or re.search(r"[/\\@]|^[\s.]", name):
        hint = f"use up to {_MAX_NAME} characters, without `/`, `\\` or `@`, and with no `.` first"
        report.error("BAD_NAME", path, f"`{name[:_MAX_NAME]}` cannot be a name", hint)


def _check_parses(
    parser: Callable[[str], object], text: str, code: str, path: KeyPath, report: Report
) -> None:
    try:
        parser(text)
    except ManifestError as error:
        report.error(code, path, error.cause, error.hint)


def _check_containers(container: dict[str, DeviceImages], framework: str, report: Report) -> None:
    foreign = None
    for arch, images in container.items():
        words = {}
        for device, image in (("cpu", images.cpu), ("gpu", images.gpu)):
            path = ("container", arch, device)
            words[device] = set(re.split(r"[^a-z0-9]+", image.rpartition("/")[2].lower()))
            if image and not is_image_name(image):
                hint = "write `[host/]repository[:tag]`, with the repository in lower case"
                report.warning("BAD_IMAGE_NAME", path, f"Docker would refuse the name `{image}`", hint)
            named = words[device] & _FRAMEWORKS
            if named and not foreign and not any(name in framework.lower() for name in named - {"caffe"}):
                if framework.lower() not in named:
                    foreign = image
                    message = f"`{image}` looks like an image of {min(named)}, not of {framework}"
                    hint = f"name an image of {framework}, or remove `container`"
                    report.warning("FOREIGN_IMAGE", path, message, hint)
        if "cpu" in words["gpu"] and "gpu" not in words["gpu"]:
            if "gpu" in words["cpu"]:
                message = f"the `cpu` and `gpu` images of `{arch}` look swapped"
                report.warning("SWAPPED_IMAGES", ("container", arch, "cpu"), message, "exchange the two")
            else:
                message = f"the `gpu` image of `{arch}` looks like one for CPUs"
                report.warning(
                    "SWAPPED_IMAGES", ("container", arch, "gpu"), message, "name an image for GPUs"
                )


def is_image_name(image: str) -> bool:
    return len(image) < 512 and IMAGE_NAME.fullmatch(image) is not None


def _check_files(manifest: Manifest, report: Report) -> None:
    files = manifest.model
    if not (files.graph_path or manifest.load or manifest.hooks):
        if files.weights_path:
            hint = "a model that is one file goes in `graph_path`"
            report.warning("NO_GRAPH", ("model", "graph_path"), "the model has weights but no graph", hint)
        else:
            message = "the model names no file, so it cannot be fetched or run"
            report.warning("NO_MODEL_FILE", ("model", "graph_path"), message, "set `graph_path`")
    if files.is_archive and not files.base_url and not report.is_refused(("model", "base_url")):
        message = "`is_archive` is set, but no `base_url` names the archive"
        report.error("MISSING_KEY", ("model", "is_archive"), message, "add `base_url`")
    for role in ("graph", "weights", "features"):
        location, checksum = getattr(files, f"{role}_path"), getattr(files, f"{role}_checksum")
        at = ("model", f"{role}_checksum")
        _check_checksum(checksum, at, report)
        covered = role == "weights" and files.is_archive and files.graph_checksum
        beside_manifest = role == "features" and "://" not in location
        if location and not (checksum or covered or beside_manifest or report.is_refused(at)):
            message = f"the {role} file has no checksum, so a changed file would go unnoticed"
            hint = f"add `{role}_checksum` with its SHA-256"
            report.warning(
                "NO_CHECKSUM", at if at in report.written else ("model", f"{role}_path"), message, hint
            )
    for index, extra in enumerate(files.extra):
        _check_checksum(extra.checksum, ("model", "extra", index, "checksum"), report)


def _check_checksum(checksum: str, path: KeyPath, report: Report) -> None:
    if not re.fullmatch(r"|(md5:)?[0-9a-f]{32}|(sha256:)?[0-9a-f]{64}", checksum.lower()):
        hint = "write an MD5 (32 hex digits) or a SHA-256 (64)"
        report.error("BAD_CHECKSUM", path, f"`{checksum}` is not a checksum", hint)

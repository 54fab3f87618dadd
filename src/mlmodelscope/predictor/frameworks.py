"""What a worker is told about its framework, and the check that it found the right one."""

import re
from typing import Any

from mlmodelscope.errors import ModelError
from mlmodelscope.predictor.bundle import Bundle, Framework
from mlmodelscope.predictor.workers import Worker


async def import_framework(worker: Worker, framework: Framework) -> dict[str, str]:
    """Returns the `version` of the framework that the worker imported, and of its `python`."""
    found: dict[str, str] = await worker.lanes[0].call(
        "import_framework",
        adapter=framework.adapter,
        code=framework.adapter_code,
        needs_gpu=framework.needs_gpu,
        precision=framework.precision,
    )
    _check_version(framework, found["version"])
    return found


def _check_version(framework: Framework, found: str) -> None:
    wanted_release, found_release = _release(framework.version), _release(found)
    if (found_release + [0] * 3)[: len(wanted_release)] != wanted_release:
        raise ModelError(
            f"the worker imported {framework.name} {found}, but {framework.version} was resolved",
            code="FRAMEWORK_VERSION_MISMATCH",
            hint="Correct the framework manifest's recipe or container.",
        )


def _release(version: str) -> list[int]:
    """The leading numbers, without suffixes such as `+cu117` and `.post2`."""
    match = re.match(r"v?(\d+(?:\.\d+){0,2})", version)
    return [int(part) for part in match[1].split(".")] if match else []


def graph_request(bundle: Bundle, lanes: int, threads: int) -> dict[str, Any]:
    manifest = bundle.manifest
    output_layers = [
        layer
        for output in manifest.outputs
        for key, layer in output.parameters
        if key.endswith("_layer") and layer
    ]
    paths = {role: bundle.file(role) for role in ("graph", "weights")}
    return {role: path and str(path) for role, path in paths.items()} | {
        "device": bundle.device,
        "threads": threads,
        "lanes": lanes,
        "precision": bundle.framework.precision,
        "drafting": False,
        "input_layers": [
            entry.parameters.input_layer for entry in manifest.inputs if entry.parameters.input_layer
        ],
        "output_layers": list(dict.fromkeys(output_layers)),
    }

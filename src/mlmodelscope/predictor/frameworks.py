"""What a worker is told about its framework, and the check that it found the right one."""

import re
from typing import Any

from mlmodelscope.errors import ModelError
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.manifests.outputs import Output
from mlmodelscope.predictor.bundle import Bundle, Framework
from mlmodelscope.predictor.cores import usable_cores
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


def _means_real_numbers(parameters: InputParameters) -> bool:
    """Never guessed: pixels taken for real numbers would be clipped to the quantised range."""
    if parameters.element_type:
        return parameters.element_type.startswith("float")
    return any(parameters.mean) or set(parameters.scale) != {1} or parameters.pixel_range == "0-1"


def _wants_integers(output: Output, bundle: Bundle) -> bool:
    """Only a caller or a hook can make sense of them. A decoder would take them for scores."""
    is_decoded = output.type != "raw" and "postprocess" not in bundle.hooks.names
    return output.parameters.element_type in ("int8", "uint8", "int16") and not is_decoded


def graph_request(bundle: Bundle, threads: int) -> dict[str, Any]:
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
        "lanes": 1 if bundle.hooks.names else max(1, usable_cores() - threads + 1),
        "precision": bundle.framework.precision,
        "drafting": False,
        "real_inputs": any(_means_real_numbers(entry.parameters) for entry in manifest.inputs),
        "real_outputs": not any(_wants_integers(output, bundle) for output in manifest.outputs),
        "input_layers": [
            entry.parameters.input_layer for entry in manifest.inputs if entry.parameters.input_layer
        ],
        "output_layers": list(dict.fromkeys(output_layers)),
    }

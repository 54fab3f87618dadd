"""What a predictor is handed, in either runtime."""

from pathlib import Path

from mlmodelscope.manifests.entries import normalize_name
from mlmodelscope.manifests.framework import FrameworkManifest
from mlmodelscope.platforms import Device
from mlmodelscope.predictor.bundle import Bundle, Framework, Interpreter
from mlmodelscope.resolver.resolution import Resolution
from mlmodelscope.resources.model_folder import ModelFolder


def adapter_name(framework: FrameworkManifest) -> str:
    return framework.recipe.adapter if framework.recipe else normalize_name(framework.name)


def framework_for_worker(
    framework: FrameworkManifest, device: Device = "cpu", precision: str = "f32"
) -> Framework:
    substitute = framework.recipe.substitute if framework.recipe else ""
    return Framework(
        name=framework.name,
        version=substitute or framework.version,
        adapter=adapter_name(framework),
        adapter_code=framework.adapter_code,
        needs_gpu=device == "gpu",
        precision=precision,
    )


def make_bundle(
    resolution: Resolution, files: ModelFolder, interpreter: Interpreter, seen_at: Path
) -> Bundle:
    """`seen_at` is where the predictor finds the model's folder."""
    return Bundle(
        manifest=resolution.model.manifest,
        hooks=resolution.model.hooks,
        framework=framework_for_worker(
            resolution.framework.manifest,
            resolution.platform.device,
            resolution.model.manifest.framework.precision,
        ),
        device=resolution.platform.device,
        interpreter=interpreter,
        folder=seen_at,
        files={
            file.name if file.role == "extra" else file.role: str(file.path.relative_to(files.path))
            for file in files.files
        },
    )

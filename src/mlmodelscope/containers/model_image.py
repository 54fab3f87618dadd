"""A self-contained image: the predictor's image, then the weights, then the rest of the model."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from mlmodelscope.containers.bundling import make_bundle
from mlmodelscope.containers.docker_engine import LABEL, NOBODY, Image
from mlmodelscope.containers.images import PredictorImage, predictor_image
from mlmodelscope.containers.layer_archive import Content
from mlmodelscope.containers.layers import EMPTY_GROUP, Builder, Layer
from mlmodelscope.digests import hash_file
from mlmodelscope.manifests.urls import public_url
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.serving.config import ServerConfig
from mlmodelscope.predictor.serving.image_layout import BUNDLE_FILE, MODEL_FOLDER
from mlmodelscope.printing import printable
from mlmodelscope.resolver.resolution import BUILT_IMAGE_PREFIX, Resolution
from mlmodelscope.resources.model_folder import ModelFolder

_LARGE_BYTES = 1 << 20
_MAX_LABEL = 1000
_SEALED_ENV = "/opt/mlmodelscope/bin/env"
# A health check is given the container's variables, the token among them, so it starts through a copy of
# `env -i` that Linux hides from its own user. The copy is unreadable, which hides it where capabilities are
# dropped, and changes its group, which hides it where privileges may be gained.
_SEAL_ENV = (
    f"import os, shutil; os.makedirs(os.path.dirname({_SEALED_ENV!r})); "
    f"copy = shutil.copy('/usr/bin/env', {_SEALED_ENV!r}); "
    f"os.chown(copy, 0, {EMPTY_GROUP}); os.chmod(copy, 0o2711)"
)
_SECOND = 10**9
_HEALTH_TIMING = {
    "Interval": 2 * _SECOND,
    "Timeout": 10 * _SECOND,
    "Retries": 15,
    "StartPeriod": 900 * _SECOND,
}


def model_image(builder: Builder, resolution: Resolution, files: ModelFolder) -> Image:
    """Builds whatever is missing. None of the manifest's code runs."""
    predictor = predictor_image(builder, resolution)
    bundle = make_bundle(resolution, files, predictor.worker, Path(MODEL_FOLDER))
    weights, rest = _split(files)
    rest[BUNDLE_FILE] = _portable_json(bundle).encode()
    title = f"{resolution.model.manifest.name} {resolution.model.manifest.version}"
    labels = {"Labels": _labels(resolution)}
    layers = {
        "server": _server_layer(predictor),
        "weights": Layer(f"the weights of {title}", _hashes(weights), lambda scratch: weights),
        "model": Layer(f"the rest of {title}", _hashes(rest), lambda scratch: rest, config=labels),
    }
    image = predictor.image
    for name, layer in layers.items():
        image = builder.add(image, layer, f"{BUILT_IMAGE_PREFIX}layers:{name}")
    return image


def tag_part(text: str) -> str:
    """As much of a manifest's text as an image's tag can hold."""
    return "-".join(re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", text.lower()[:48])) or "model"


def _server_layer(predictor: PredictorImage) -> Layer:
    check = [_SEALED_ENV, "-i", *predictor.command("mlmodelscope.predictor.serving.health_check")]
    config: dict[str, Any] = {
        "User": f"{NOBODY}:{NOBODY}",
        "WorkingDir": "/tmp",
        "Env": ["HOME=/tmp", "TMPDIR=/tmp"],
        "ExposedPorts": {f"{ServerConfig().port}/tcp": {}},
        "StopSignal": "SIGTERM",
        "Healthcheck": {"Test": ["CMD", *check], **_HEALTH_TIMING},
        "Entrypoint": predictor.command("mlmodelscope.predictor.serving.standalone"),
    }
    return Layer("the server", None, command=[predictor.python, "-I", "-c", _SEAL_ENV], config=config)


def _split(files: ModelFolder) -> tuple[dict[str, Path | bytes], dict[str, Path | bytes]]:
    """The weights and the other files, by their paths in the image."""
    roles = {file.role: file.path for file in files.files}
    source = roles.get("weights") or roles.get("graph")
    weights: dict[str, Path | bytes] = {}
    rest: dict[str, Path | bytes] = {}
    for path in sorted(path for path in files.path.rglob("*") if path.is_file()):
        is_weights = (source and path.is_relative_to(source)) or path.stat().st_size >= _LARGE_BYTES
        (weights if is_weights else rest)[f"{MODEL_FOLDER}/{path.relative_to(files.path)}"] = path
    return weights, rest


def _portable_json(bundle: Bundle) -> str:
    """The same on every machine."""
    described = bundle.model_dump(mode="json")
    for key in ("model", "goldens"):
        described["manifest"][key] = _without_origins(described["manifest"][key])
    described["hooks"]["names"].sort()
    for source in described["hooks"]["sources"]:
        source["filename"] = Path(source["filename"]).name
    return json.dumps(described)


def _without_origins(value: object, key: str = "") -> object:
    """A URL may hold a password or a signature, and a checksum would tie this layer to the weights'."""
    if isinstance(value, dict):
        return {name: _without_origins(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_origins(item) for item in value]
    if isinstance(value, str) and key.endswith(("path", "url", "input")):
        return public_url(value)
    return "" if key.endswith("checksum") else value


def _hashes(content: Content) -> dict[str, str]:
    return {
        name: hash_file(source) if isinstance(source, Path) else hashlib.sha256(source).hexdigest()
        for name, source in content.items()
    }


def _labels(resolution: Resolution) -> dict[str, str]:
    model, framework = resolution.model.manifest, resolution.framework.manifest
    standard = {
        "title": model.name,
        "version": model.version,
        "description": model.description,
        "licenses": model.license,
    }
    labels = {f"org.opencontainers.image.{name}": text for name, text in standard.items()} | {
        LABEL: "model",
        f"{LABEL}.framework": f"{framework.name} {framework.version}",
        f"{LABEL}.device": resolution.platform.device,
    }
    return {name: printable(text[:_MAX_LABEL]).strip() for name, text in labels.items()}

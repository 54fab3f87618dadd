"""Writes small model and framework manifests, for tests of finding and choosing them."""

import yaml

CPU_ONLY = {"amd64": {"cpu": "images.invalid/cpu"}}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return path


def write_model(folder, name="net", version="1.0.0", framework="Flow", wants="^1", file=None, **keys):
    manifest = {
        "name": name,
        "version": version,
        "framework": {"name": framework, "version": wants},
        "description": "A small model.",
        "license": "MIT",
        "inputs": [{"type": "raw"}],
        "output": {"type": "raw"},
        "model": {"graph_path": "https://models.invalid/graph.onnx", "graph_checksum": "ab" * 32},
    }
    default = f"{framework}-{name}-{version}-{wants.encode().hex()}.yml"
    return write(folder / (file or default), manifest | keys)


def write_framework(folder, version, name="Flow", file=None, **keys):
    """Without `container` or `recipe`, it has an image for the CPUs of amd64 and arm64."""
    images = {
        arch: {"cpu": f"images.invalid/flow:{version.partition('+')[0]}-{arch}"}
        for arch in ("amd64", "arm64")
    }
    manifest = {"name": name, "version": version, **(keys or {"container": images})}
    return write(folder / (file or f"{name}-{version}.yml"), manifest)


def recipe(**keys):
    return {"adapter": "onnxruntime", "python": "3.11", "packages": ["six==1.16.0"], **keys}

"""Whose code may run on this machine, outside a container."""

import os
from pathlib import Path

from mlmodelscope.containers.records import read_record, write_record
from mlmodelscope.errors import SetupError
from mlmodelscope.manifests.documents import FrameworkDocument, Origin
from mlmodelscope.manifests.framework import FrameworkManifest
from mlmodelscope.resolver.resolution import Resolution
from mlmodelscope.settings import Settings

# Any other adapter reads a format that can execute or reach files, such as pickle, TorchScript, a
# TensorFlow graph, or an MXNet symbol with its custom operators and run-time compiler.
_DATA_ONLY_ADAPTERS = {"onnxruntime", "openvino", "litert", "executorch"}


def trust(
    path: str | os.PathLike[str], *, revoke: bool = False, settings: Settings | None = None
) -> list[Path]:
    """Lets the manifests at or under `path` run their code on this machine. Returns all trusted paths."""
    from filelock import FileLock

    settings = settings or Settings.from_environment()
    target = Path(path).resolve()
    settings.home.mkdir(parents=True, exist_ok=True)
    store = _store(settings)
    with FileLock(store.with_suffix(".lock")):
        trusted = set(trusted_paths(settings))
        if revoke and target not in trusted:
            listed = ", ".join(map(str, sorted(trusted))) or "none"
            raise SetupError(
                f"it is not among the trusted paths ({listed})", code="NOT_FOUND", place=str(target)
            )
        if not revoke and not target.exists():
            raise SetupError("there is no such file or folder", code="NOT_FOUND", place=str(path))
        paths = sorted(trusted - {target} if revoke else trusted | {target})
        write_record(store, {"paths": [str(entry) for entry in paths]})
    return paths


def trusted_paths(settings: Settings | None = None) -> list[Path]:
    """The files and folders whose manifests may run code on this machine."""
    store = _store(settings or Settings.from_environment())
    if not store.exists():
        return []
    paths = read_record(store).get("paths")
    if not isinstance(paths, list) or not all(isinstance(each, str) and each[:1] == "/" for each in paths):
        raise SetupError(
            "it is damaged",
            code="BAD_SETTING",
            place=str(store),
            hint="Remove it, and trust your folders again.",
        )
    return list(map(Path, paths))


def untrusted_code(resolution: Resolution, settings: Settings) -> str | None:
    """What the model would run on this machine that the user has not vouched for."""
    model, framework = resolution.model, resolution.framework
    # What a registry's server has stored for others has no source on this machine.
    is_from_others = framework.origin.kind == "registry" and framework.origin.added_from is None
    if framework.origin.kind in ("remote", "url") or is_from_others:
        return "a recipe from a remote registry"
    if has_untrusted_adapter(framework, settings):
        return f"the adapter in {framework.origin.location}"
    if model.origin.kind == "builtin" or _is_trusted(model.origin, settings):
        return None
    if model.hooks.sources:
        return "hooks"
    if model.hooks.packages:
        return "requirements"
    if can_execute(framework.manifest):
        return f"a {framework.manifest.name} model file, which can execute"
    return None


def can_execute(framework: FrameworkManifest) -> bool:
    """Whether loading one of this framework's files may run code. A third party's format is taken to."""
    recipe = framework.recipe
    return bool(framework.adapter_code) or not recipe or recipe.adapter not in _DATA_ONLY_ADAPTERS


def has_untrusted_adapter(framework: FrameworkDocument, settings: Settings) -> bool:
    return bool(framework.manifest.adapter_code) and not _is_trusted(framework.origin, settings)


def is_trusted_path(path: Path, settings: Settings) -> bool:
    return any(path.resolve().is_relative_to(trusted) for trusted in trusted_paths(settings))


def _is_trusted(origin: Origin, settings: Settings) -> bool:
    if origin.kind == "file":
        manifest: Path | None = Path(origin.location).resolve()
    else:
        manifest = origin.added_from if origin.kind == "registry" else None
    return manifest is not None and any(map(manifest.is_relative_to, trusted_paths(settings)))


def _store(settings: Settings) -> Path:
    return settings.home / "trusted.json"

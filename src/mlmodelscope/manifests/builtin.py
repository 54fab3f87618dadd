"""The models and frameworks that ship with the product. Only those asked for by name are parsed."""

from functools import cache
from pathlib import Path

from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument, Origin
from mlmodelscope.manifests.entries import normalize_name
from mlmodelscope.manifests.loading import load_framework, load_model

_CATALOGUE = Path(__file__).parent / "catalogue"


def builtin_models(name: str = "") -> list[ModelDocument]:
    """The built-in models of that name, or all of them."""
    return [model for folder in _folders("models", name) for model in _models_in(folder)]


def builtin_frameworks(name: str = "") -> list[FrameworkDocument]:
    """The built-in versions of that framework, or of all frameworks."""
    return [framework for folder in _folders("frameworks", name) for framework in _frameworks_in(folder)]


def _folders(kind: str, name: str) -> list[Path]:
    return [folder for key, folder in _index(kind) if not name or key == normalize_name(name)]


@cache
def _index(kind: str) -> list[tuple[str, Path]]:
    return [(normalize_name(folder.name), folder) for folder in sorted(_CATALOGUE.glob(f"{kind}/*/"))]


@cache
def _models_in(folder: Path) -> list[ModelDocument]:
    return [load_model(path.read_bytes(), _origin(path)) for path in folder.glob("manifest.yml")]


@cache
def _frameworks_in(folder: Path) -> list[FrameworkDocument]:
    return [load_framework(path.read_bytes(), _origin(path)) for path in sorted(folder.glob("*.yml"))]


def _origin(path: Path) -> Origin:
    return Origin("builtin", str(path), path.parent)

"""The installed product, as it is copied into an image."""

import hashlib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

_PACKAGE = Path(__file__).parents[1]
_HOST_ONLY_FOLDERS = {
    "__pycache__",
    "catalogue",
    "api",
    "cli",
    "containers",
    "registry",
    "resolver",
    "resources",
}
_HOST_ONLY_PACKAGES = {
    "botocore",
    "certifi",
    "docker",
    "filelock",
    "huggingface-hub",
    "requests",
    "shtab",
    "tqdm",
    "urllib3",
    "uv",
}


def predictor_files() -> dict[str, Path]:
    """By their paths from a folder on `sys.path`."""
    return {
        str(path.relative_to(_PACKAGE.parent)): path.resolve()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and not _HOST_ONLY_FOLDERS & set(path.relative_to(_PACKAGE).parts)
    }


def digest_of(files: dict[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, path in files.items():
        digest.update(f"{name}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def predictor_requirements() -> dict[str, str]:
    """Each requirement of the predictor, with a pin of the version installed here."""
    requirements = map(Requirement, metadata.requires("mlmodelscope") or ())
    return {
        str(requirement): f"{requirement.name}=={metadata.version(requirement.name)}"
        for requirement in requirements
        if requirement.name not in _HOST_ONLY_PACKAGES and not requirement.marker
    }

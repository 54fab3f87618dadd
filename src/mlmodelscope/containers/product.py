"""The installed product, as it is copied into an image."""

import hashlib
import shutil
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
    "boto3",
    "docker",
    "filelock",
    "huggingface-hub",
    "requests",
    "shtab",
    "tqdm",
    "urllib3",
    "uv",
}


def predictor_files() -> list[Path]:
    relative = (path.relative_to(_PACKAGE) for path in sorted(_PACKAGE.rglob("*")) if path.is_file())
    return [path for path in relative if not _HOST_ONLY_FOLDERS & set(path.parts)]


def predictor_digest() -> str:
    digest = hashlib.sha256()
    for path in predictor_files():
        digest.update(f"{path}\0".encode() + (_PACKAGE / path).read_bytes())
    return digest.hexdigest()


def copy_predictor(folder: Path) -> None:
    for path in predictor_files():
        target = folder / _PACKAGE.name / path
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_PACKAGE / path, target)


def predictor_requirements() -> dict[str, str]:
    """Each requirement of the predictor, with a pin of the version installed here."""
    requirements = map(Requirement, metadata.requires("mlmodelscope") or ())
    return {
        str(requirement): f"{requirement.name}=={metadata.version(requirement.name)}"
        for requirement in requirements
        if requirement.name not in _HOST_ONLY_PACKAGES and not requirement.marker
    }

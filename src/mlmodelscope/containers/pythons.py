"""Which Pythons a recipe runs on, and how one that is missing is had."""

from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from mlmodelscope.containers.uv import machine_name, run_uv
from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.framework import Recipe
from mlmodelscope.settings import Settings

# The default base image's Python comes first, so that its image needs no second one.
_BY_PREFERENCE = tuple(f"3.{minor}" for minor in (*range(11, 20), *range(10, 5, -1)))
OLDEST_FETCHABLE_MINOR = 8


def allowed_pythons(recipe: Recipe) -> list[str]:
    """Minor versions such as `3.11`, the preferred one first."""
    text = f"=={recipe.python}.*" if recipe.python[:1].isdigit() else recipe.python
    try:
        allowed = list(SpecifierSet(text).filter(_BY_PREFERENCE))
    except InvalidSpecifier:
        allowed = []
    if not allowed:
        raise ManifestError(
            f"the recipe's python, {recipe.python!r}, allows no version from 3.6 on",
            hint="Write a minor version, such as 3.8, or a range of them, such as '>=3.11,<3.15'.",
        )
    return allowed


def fetch_python(version: str, arch: str, libc: str, scratch: Path, settings: Settings) -> Path:
    """The folder of uv's build of a Python for Linux, which runs wherever it is copied to."""
    build = f"cpython-{version}-linux-{machine_name(arch)}-{libc}"
    command = ["python", "install", "--no-bin", f"--install-dir={scratch.absolute()}", build]
    run_uv(command, settings, failure=f"uv could not fetch Python {version}")
    return next(scratch.glob("cpython-*")).resolve()

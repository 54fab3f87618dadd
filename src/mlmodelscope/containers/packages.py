"""Pins and installs Python packages, for this machine or for an image."""

import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from mlmodelscope.containers.pythons import allowed_pythons
from mlmodelscope.containers.uv import run_uv
from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.framework import Recipe
from mlmodelscope.platforms import Device, Platform
from mlmodelscope.settings import Settings

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_GLIBC_MINORS = (*range(40, 30, -1), 28, 17)
DEFAULT_GLIBC_MINOR = 36


@dataclass(frozen=True)
class Destination:
    """The Python that packages are for, as uv's options."""

    options: tuple[str, ...]

    @classmethod
    def interpreter(cls, python: Path) -> "Destination":
        return cls((f"--python={python}",))

    @classmethod
    def foreign(
        cls, platform: Platform, python: str, glibc_minor: int | None = DEFAULT_GLIBC_MINOR
    ) -> "Destination":
        """Wheels only, since building from source would run the package's code here. No glibc means musl."""
        if platform.system == "darwin":
            system = "apple-darwin"
        elif glibc_minor is None:
            system = "unknown-linux-musl"
        else:
            system = f"manylinux_2_{next((minor for minor in _GLIBC_MINORS if minor <= glibc_minor), 17)}"
        machine = _MACHINES.get(platform.arch, platform.arch)
        target = (f"--python-version={python}", f"--python-platform={machine}-{system}")
        return cls((f"--python={sys.executable}", *target, "--only-binary=:all:"))


def compile_packages(
    recipe: Recipe, requirements: Sequence[str], platform: Platform, settings: Settings
) -> tuple[str, ...]:
    """Every package of a model's environment on any platform, for the recipe's preferred Python."""
    destination = Destination.foreign(platform, allowed_pythons(recipe)[0])
    return pin_recipe(recipe, requirements, platform.device, destination, settings)


def pin_recipe(
    recipe: Recipe, requirements: Sequence[str], device: Device, destination: Destination, settings: Settings
) -> tuple[str, ...]:
    """The recipe's date holds for the framework. `requirements` may be newer, and move it the least."""
    framework = recipe.gpu_packages if device == "gpu" else recipe.packages
    options = index_options(recipe)
    dated = [f"--exclude-newer={recipe.exclude_newer}"] if recipe.exclude_newer else []
    pinned = pin(framework, destination, settings, options=options + dated)
    if requirements:
        pinned = pin([*framework, *requirements], destination, settings, options=options, preferred=pinned)
    return pinned


def index_options(recipe: Recipe | None) -> list[str]:
    return [f"--index={recipe.index}"] if recipe and recipe.index else []


def pin(
    requirements: Sequence[str],
    destination: Destination,
    settings: Settings,
    *,
    options: Sequence[str] = (),
    preferred: Iterable[str] = (),
) -> tuple[str, ...]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_requirements(folder / "wanted.txt", requirements)
        # uv keeps the versions that it finds in the output file wherever it can.
        _write_requirements(folder / "pinned.txt", preferred)
        command = ["pip", "compile", "wanted.txt", "--output-file=pinned.txt", "--no-header", "--no-annotate"]
        failure = f"no set of packages satisfies {', '.join(requirements)}"
        run_uv([*command, *destination.options, *options], folder, settings, failure=failure)
        return tuple((folder / "pinned.txt").read_text().splitlines())


def install(
    pinned: Sequence[str], destination: Destination, settings: Settings, options: Sequence[str]
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _write_requirements(Path(scratch, "pinned.txt"), pinned)
        command = ["pip", "install", "--no-deps", "--requirements=pinned.txt", *destination.options, *options]
        run_uv(command, Path(scratch), settings, failure="the packages could not be installed")


def _write_requirements(path: Path, requirements: Iterable[str]) -> None:
    path.write_text("".join(f"{_plain_requirement(text)}\n" for text in requirements))


def _plain_requirement(text: str) -> Requirement:
    """A requirements file would also obey options, paths and URLs."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url:
        raise ManifestError(f"{text!r} is not a package's name with optional versions")
    return requirement

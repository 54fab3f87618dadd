"""Pins and installs Python packages, for this machine or for an image.

Only wheels are used, since building from source would run a package's code on this machine.
"""

import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mlmodelscope.containers.pythons import allowed_pythons
from mlmodelscope.containers.uv import machine_name, run_uv
from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.framework import Recipe
from mlmodelscope.manifests.requirements import IMPLIED_PACKAGES
from mlmodelscope.platforms import Device, Platform
from mlmodelscope.settings import Settings

_WHEELS_ONLY = "--only-binary=:all:"
_WHEELS_HINT = "Only wheels are installed. Choose versions that have one for this Python and platform."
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
        """No glibc means musl."""
        if platform.system == "darwin":
            system = "apple-darwin"
        elif glibc_minor is None:
            system = "unknown-linux-musl"
        else:
            system = f"manylinux_2_{next((minor for minor in _GLIBC_MINORS if minor <= glibc_minor), 17)}"
        machine = machine_name(platform.arch)
        target = (f"--python-version={python}", f"--python-platform={machine}-{system}")
        return cls((f"--python={sys.executable}", *target))


def compile_packages(
    recipe: Recipe, requirements: Sequence[str], platform: Platform, settings: Settings
) -> tuple[str, ...]:
    """Every package of a model's environment on any platform, for the recipe's preferred Python."""
    destination = Destination.foreign(platform, allowed_pythons(recipe)[0])
    return pin_recipe(recipe, requirements, platform.device, destination, settings)


def pin_recipe(
    recipe: Recipe, requirements: Sequence[str], device: Device, destination: Destination, settings: Settings
) -> tuple[str, ...]:
    """The recipe's date holds for the framework, and for what hooks of its time import without saying so.

    Other `requirements` may be newer, and move those the least.
    """
    framework = recipe.gpu_packages if device == "gpu" else recipe.packages
    options = index_options(recipe)
    dated = [f"--exclude-newer={recipe.exclude_newer}"] if recipe.exclude_newer else []
    named = set(map(_name, framework))
    without = {canonicalize_name(name) for name in recipe.without} - named
    if without and requirements:
        # Not those that they need only through the framework, as torchvision does through torch.
        without -= set(map(_name, pin(requirements, destination, settings, options=options, without=named)))
    implied = [text for text in requirements if text in IMPLIED_PACKAGES.values()]
    pinned = pin([*framework, *implied], destination, settings, options=options + dated, without=without)
    if len(implied) == len(requirements):
        return pinned
    wanted = [*framework, *requirements]
    return pin(wanted, destination, settings, options=options, preferred=pinned, without=without)


def index_options(recipe: Recipe | None) -> list[str]:
    return [f"--index={recipe.index}"] if recipe and recipe.index else []


def pin(
    requirements: Sequence[str],
    destination: Destination,
    settings: Settings,
    *,
    options: Sequence[str] = (),
    preferred: Iterable[str] = (),
    without: Iterable[str] = (),
) -> tuple[str, ...]:
    with tempfile.TemporaryDirectory() as scratch:
        wanted, pinned, excluded = (Path(scratch, f"{name}.txt") for name in ("wanted", "pinned", "without"))
        _write_requirements(wanted, requirements)
        # uv keeps the versions that it finds in the output file wherever it can.
        _write_requirements(pinned, preferred)
        _write_requirements(excluded, without)
        command = ["pip", "compile", str(wanted), f"--excludes={excluded}", f"--output-file={pinned}"]
        command += ["--no-header", "--no-annotate", _WHEELS_ONLY, *destination.options, *options]
        failure = f"no set of packages satisfies {', '.join(requirements)}"
        run_uv(command, settings, failure=failure, hint=_WHEELS_HINT)
        return tuple(pinned.read_text().splitlines())


def install(
    pinned: Sequence[str], destination: Destination, settings: Settings, options: Sequence[str]
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _write_requirements(listing := Path(scratch, "pinned.txt"), pinned)
        command = ["pip", "install", "--no-deps", f"--requirements={listing}", _WHEELS_ONLY]
        command += [*destination.options, *options]
        run_uv(command, settings, failure="the packages could not be installed")


def _name(requirement: str) -> str:
    return canonicalize_name(_plain_requirement(requirement).name)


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

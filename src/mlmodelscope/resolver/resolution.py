"""The whole answer for one model on one platform, with the reasons for it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from mlmodelscope.errors import ResolutionError
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument
from mlmodelscope.manifests.entries import images_by_slot, normalize_name
from mlmodelscope.manifests.resources import Resource, list_resources
from mlmodelscope.platforms import CONTAINER_SYSTEM, Platform
from mlmodelscope.resolver.frameworks import Candidate, FrameworkChoice, Target, choose_framework, tabulate

BUILT_IMAGE_PREFIX = "mlmodelscope.invalid/"
"""Starts the name of each image that is built from a recipe. Nobody can publish under it."""


@dataclass(frozen=True)
class Container:
    image: str
    source: Literal["manifest", "framework"]
    locked_id: str | None = None
    """Under a lock that has no digest for the image: its ID, or empty if the lock lacks that too."""

    @property
    def is_from_recipe(self) -> bool:
        return self.source == "framework" and self.image.startswith(BUILT_IMAGE_PREFIX)

    def check(self, image_id: str) -> None:
        """Refuses an image that a lock does not vouch for."""
        if self.locked_id not in (None, image_id):
            pinned = f"has {self.locked_id}" if self.locked_id else "could not pin it"
            raise ResolutionError(
                f"the image {self.image} has the ID {image_id}, and the lock {pinned}",
                code="LOCK_DRIFT" if self.locked_id else "NOT_LOCKED",
                hint="If this is the right image, run `modelscope lock` again on this machine.",
            )


@dataclass(frozen=True)
class Resolution:
    model: ModelDocument
    framework: FrameworkDocument
    platform: Platform
    container: Container
    """What a Linux container of the platform's architecture and device runs."""
    resources: tuple[Resource, ...]
    candidates: tuple[Candidate, ...] = ()
    """Every version of the framework, highest first, with its verdict."""
    model_candidates: tuple[Candidate, ...] = ()
    """The same for the model, if it was found by name."""
    notes: tuple[str, ...] = ()
    """What the user should be told."""
    packages: tuple[str, ...] | None = None
    """Under a lock, every package of the environment, pinned."""

    def explain(self) -> str:
        """Every candidate, and why it won or lost."""
        wanted = self.model.manifest.framework
        sections = [f"Versions of the model\n{tabulate(self.model_candidates)}"] * bool(self.model_candidates)
        heading = f"Versions of {wanted.name}, for {wanted.version} on {self.platform}"
        return "\n\n".join([*sections, f"{heading}\n{tabulate(self.candidates)}"])

    def to_json(self) -> dict[str, Any]:
        model, framework = self.model.manifest, self.framework.manifest
        substitute = framework.recipe.substitute if framework.recipe else ""
        container = {"image": self.container.image, "source": self.container.source}
        return {
            "model": {"name": model.name, "version": model.version},
            "framework": {
                "name": framework.name,
                "version": framework.version,
                "constraint": model.framework.version,
                **({"substitute": substitute} if substitute else {}),
            },
            "platform": dict(vars(self.platform)),
            "container": container if self.platform.system == CONTAINER_SYSTEM else None,
            "resources": [{"role": resource.role, "url": resource.url} for resource in self.resources],
            **({} if self.packages is None else {"packages": list(self.packages)}),
        }


def resolve_document(
    model: ModelDocument, versions: Iterable[FrameworkDocument], target: Target
) -> Resolution:
    """Resolves a model against the known `versions` of its framework."""
    wanted = model.manifest.framework
    overrides = images_by_slot(model.manifest.container)
    overridden = target.takes_override(overrides)
    choice = choose_framework(wanted.name, wanted.version, versions, target, overridden=overridden)
    if not choice.winner:
        raise choice.error()
    if target.slot in overrides and not target.framework_container:
        container = Container(overrides[target.slot], "manifest")
    else:
        container = Container(_framework_image(choice.winner, target), "framework")
    return Resolution(
        model,
        choice.winner,
        target.platform,
        container,
        tuple(list_resources(model)),
        choice.candidates,
        notes=(*_platform_notes(choice, overrides), *_substitute_note(choice.winner, container, target)),
    )


def _framework_image(framework: FrameworkDocument, target: Target) -> str:
    manifest = framework.manifest
    if image := images_by_slot(manifest.container).get(target.slot):
        return image
    repository = "_".join(re.findall(r"[a-z0-9]+", normalize_name(manifest.name))) or "framework"
    tag = re.sub(r"[^\w.-]", "_", f"{manifest.version}-{target.platform.arch}-{target.platform.device}")
    return f"{BUILT_IMAGE_PREFIX}{repository}:{tag}"


def _platform_notes(choice: FrameworkChoice, overrides: dict[str, str]) -> Iterator[str]:
    target = choice.target
    for candidate in choice.candidates:
        if candidate.verdict == "chosen":
            break
        if candidate.verdict == "platform":
            yield f"{candidate.name} {candidate.version} matches and is higher, but has {candidate.reason}"
    if overrides and target.runs_images and not target.framework_container and target.slot not in overrides:
        yield (
            f"the manifest names its own container for {', '.join(overrides)} but not for {target.slot}, "
            "so the framework's is used"
        )


def _substitute_note(framework: FrameworkDocument, container: Container, target: Target) -> Iterator[str]:
    manifest = framework.manifest
    uses_recipe = not target.runs_images or container.is_from_recipe
    if uses_recipe and manifest.recipe and manifest.recipe.substitute:
        yield (
            f"{manifest.name} {manifest.version} is not in the package index, "
            f"so its recipe installs {manifest.recipe.substitute} as a substitute"
        )

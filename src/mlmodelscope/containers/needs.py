"""What a resolved model needs installed, wherever it will run."""

import hashlib
import json
from dataclasses import dataclass
from typing import Self

from mlmodelscope.manifests.framework import Recipe
from mlmodelscope.platforms import Device
from mlmodelscope.resolver.resolution import Resolution


@dataclass(frozen=True)
class Needs:
    title: str
    recipe: Recipe
    device: Device
    requirements: tuple[str, ...] = ()
    locked: tuple[str, ...] | None = None
    """Every package, pinned for the recipe's preferred Python."""

    @classmethod
    def of(cls, resolution: Resolution) -> Self:
        framework = resolution.framework.manifest
        assert framework.recipe
        return cls(
            f"{framework.name} {framework.version}",
            framework.recipe,
            resolution.platform.device,
            tuple(sorted(resolution.model.hooks.packages)),
            resolution.packages,
        )

    @property
    def full_title(self) -> str:
        return f"{self.title} with {', '.join(self.requirements)}" if self.requirements else self.title

    @property
    def key(self) -> str:
        """Equal for models that can share an environment."""
        recipe = self.recipe.model_dump(include={"python", "without", "exclude_newer", "index"})
        packages = self.recipe.gpu_packages if self.device == "gpu" else self.recipe.packages
        return short_digest(recipe, packages, self.requirements, self.locked)


def short_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

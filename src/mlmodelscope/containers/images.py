"""The image that runs a model: a base, any Python that it lacks, libraries, the framework, the predictor."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlmodelscope.containers.bundling import adapter_name
from mlmodelscope.containers.docker_engine import Image
from mlmodelscope.containers.image_survey import ImagePython, survey_pythons
from mlmodelscope.containers.layers import Builder, Layer
from mlmodelscope.containers.needs import Needs
from mlmodelscope.containers.python_layers import FRAMEWORK, LIBRARIES, PREDICTOR, PythonLayers, python_layer
from mlmodelscope.containers.pythons import OLDEST_FETCHABLE_MINOR, allowed_pythons
from mlmodelscope.errors import SetupError
from mlmodelscope.manifests.framework import Recipe
from mlmodelscope.predictor.bundle import Interpreter
from mlmodelscope.resolver.resolution import BUILT_IMAGE_PREFIX, Resolution
from mlmodelscope.settings import Settings

_PREDICTOR_PYTHONS = [f"3.{minor}" for minor in range(11, 20)]
_BASE_HINT = (
    "On a machine that cannot pull, make a base from Debian's packages with the project's "
    "scripts/make-base-image, and name it in MLMODELSCOPE_BASE_IMAGE."
)
_OVERRIDE_HINT = "Pass --framework-container to use the framework's container in place of the manifest's."
_FRAMEWORK_MODULES = {"pytorch": "torch", "litert": "ai_edge_litert"}


@dataclass(frozen=True)
class PredictorImage:
    image: Image
    python: str
    worker: Interpreter

    def command(self, module: str) -> list[str]:
        """Runs `main()` of one of the predictor's modules."""
        paths = [PREDICTOR, LIBRARIES]
        return [
            self.python,
            "-I",
            "-S",
            "-c",
            f"import sys; sys.path[:0] = {paths}; import {module}; {module}.main()",
        ]


def predictor_image(builder: Builder, resolution: Resolution) -> PredictorImage:
    """Builds whatever is missing."""
    return _Assembly(builder, resolution).assemble()


def base_image(recipe: Recipe, settings: Settings) -> str:
    """By default, Docker's own image of the recipe's Python. Those go further back than uv's builds do."""
    if settings.base_image != Settings.base_image:
        return settings.base_image
    return recipe.base_image or f"python:{allowed_pythons(recipe)[0]}-slim"


class _Assembly:
    def __init__(self, builder: Builder, resolution: Resolution) -> None:
        self._builder = builder
        self._engine = builder.engine
        self._resolution = resolution
        self._settings = settings = builder.settings
        self._pythons: list[ImagePython] = []
        self._own_name = f"{BUILT_IMAGE_PREFIX}predictor:{resolution.platform.arch}"
        container = resolution.container
        self._from_recipe = container.source == "framework" and container.image.startswith(BUILT_IMAGE_PREFIX)
        recipe = resolution.framework.manifest.recipe
        self._base_name = base_image(recipe, settings) if recipe and self._from_recipe else container.image
        self._hint = (
            _BASE_HINT if self._from_recipe else _OVERRIDE_HINT if container.source == "manifest" else ""
        )

    def assemble(self) -> PredictorImage:
        self._image = self._base()
        self._resolution.container.check(self._image.id)
        if self._image.arch != self._engine.arch:
            raise self._lacks(f"a build for {self._engine.arch}")
        try:
            self._pythons = survey_pythons(self._engine, self._image, self._settings)
        except SetupError as error:
            raise self._lacks(f"a shell and Python 3.11 or later ({error.cause})") from None
        python = self._python(_PREDICTOR_PYTHONS, "3.11 or later, for the predictor")
        worker, framework_layers = self._framework()
        name = self._resolution.container.image if self._from_recipe else self._own_name
        own = self._layers_for(python)
        image = self._builder.add(self._image, own.libraries(), self._own_name)
        for layer in (*framework_layers, own.predictor()):
            image = self._builder.add(image, layer, name)
        return PredictorImage(image, python.executable, worker)

    def _base(self) -> Image:
        name = self._base_name
        if image := self._engine.find_image(name, self._hint):
            return image
        if self._settings.offline:
            raise SetupError(
                f"the image {name} is not here, and we are offline", code="PULL_FAILED", hint=self._hint
            )
        return self._engine.pull(name, self._builder.reporter, self._hint)

    def _python(self, allowed: Sequence[str], wanted: str) -> ImagePython:
        """One of the image's own, or else uv's build of the first that is allowed, as a new layer."""
        if not any(python.version in allowed for python in self._pythons):
            if int(allowed[0].partition(".")[2]) < OLDEST_FETCHABLE_MINOR:
                raise self._lacks(f"Python {wanted}, which is older than any that uv has", allowed[0])
            try:
                self._add_python(allowed[0])
            except SetupError as error:
                raise self._lacks(f"Python {wanted}", allowed[0], f"\n{error.cause}") from None
        return next(python for python in self._pythons if python.version in allowed)

    def _add_python(self, version: str) -> None:
        libc = "musl" if any(python.glibc_minor is None for python in self._pythons) else "gnu"
        layer = python_layer(version, self._resolution.platform.arch, libc, self._settings)
        self._image = self._builder.add(self._image, layer, self._own_name)
        self._pythons = survey_pythons(self._engine, self._image, self._settings)

    def _framework(self) -> tuple[Interpreter, list[Layer]]:
        """A named image's own framework is used where it has one."""
        framework = self._resolution.framework.manifest
        module = _FRAMEWORK_MODULES.get(adapter_name(framework), adapter_name(framework))
        usable = [python for python in self._pythons if python.minor >= 6]
        own = next((python for python in usable if module in python.modules), None)
        if framework.adapter_code and not framework.recipe:
            # Only the adapter knows what it imports.
            own = own or usable[0]
        if own and not self._from_recipe:
            layers = self._layers_for(own).requirements(sorted(self._resolution.model.hooks.packages))
            # Without -I, since such images often find their framework through PYTHONPATH.
            return Interpreter(command=(own.executable,), packages=(FRAMEWORK,) if layers else ()), layers
        if framework.recipe is None:
            raise self._lacks(f"the module {module} in Python 3.6 or later")
        needs = Needs.of(self._resolution)
        allowed = allowed_pythons(needs.recipe)[: None if needs.locked is None else 1]
        python = self._python(allowed, f"{' or '.join(allowed)}, for {needs.title}")
        worker = Interpreter(command=(python.executable, "-I"), packages=(FRAMEWORK,))
        return worker, self._layers_for(python).framework(needs)

    def _layers_for(self, python: ImagePython) -> PythonLayers:
        return PythonLayers(python, self._resolution.platform, self._settings)

    def _lacks(self, what: str, python: str = "", detail: str = "") -> SetupError:
        versions = ", ".join(sorted({python.version for python in self._pythons}))
        has = f"; it has Python {versions}" if versions else ""
        hint = "Name another base in MLMODELSCOPE_BASE_IMAGE."
        if python:
            hint += f" The project's `scripts/make-base-image NAME python={python}` makes one that has it."
        return SetupError(
            f"the image {self._base_name} lacks {what}{has}{detail}",
            code="UNUSABLE_IMAGE",
            hint=hint if self._from_recipe else self._hint,
        )

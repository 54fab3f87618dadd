"""The image that runs a model: a base, any Python that it lacks, libraries, the framework, the predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlmodelscope.containers.bundling import adapter_name
from mlmodelscope.containers.docker_engine import Engine, Image
from mlmodelscope.containers.image_survey import ADDED_PYTHON, ImagePython, survey_pythons
from mlmodelscope.containers.layers import Layer, add_layer
from mlmodelscope.containers.needs import Needs
from mlmodelscope.containers.packages import Destination, index_options, install, pin, pin_recipe
from mlmodelscope.containers.product import copy_predictor, predictor_digest, predictor_requirements
from mlmodelscope.containers.pythons import OLDEST_FETCHABLE_MINOR, allowed_pythons, fetch_python
from mlmodelscope.errors import SetupError
from mlmodelscope.manifests.framework import Recipe
from mlmodelscope.predictor.bundle import Interpreter
from mlmodelscope.progress import Reporter
from mlmodelscope.resolver.resolution import BUILT_IMAGE_PREFIX, Resolution
from mlmodelscope.settings import Settings

_LIBRARIES, _FRAMEWORK, _PREDICTOR = (
    f"/opt/mlmodelscope/{name}" for name in ("libraries", "framework", "predictor")
)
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
        paths = [_PREDICTOR, _LIBRARIES]
        return [
            self.python,
            "-I",
            "-S",
            "-c",
            f"import sys; sys.path[:0] = {paths}; import {module}; {module}.main()",
        ]


def predictor_image(
    engine: Engine, resolution: Resolution, settings: Settings, reporter: Reporter
) -> PredictorImage:
    """Builds whatever is missing."""
    return _Assembly(engine, resolution, settings, reporter).assemble()


def base_image(recipe: Recipe, settings: Settings) -> str:
    """By default, Docker's own image of the recipe's Python. Those go further back than uv's builds do."""
    if settings.base_image != Settings.base_image:
        return settings.base_image
    return recipe.base_image or f"python:{allowed_pythons(recipe)[0]}-slim"


class _Assembly:
    def __init__(
        self, engine: Engine, resolution: Resolution, settings: Settings, reporter: Reporter
    ) -> None:
        self._engine = engine
        self._resolution = resolution
        self._settings = settings
        self._reporter = reporter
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
        try:
            self._pythons = survey_pythons(self._engine, self._image, self._settings)
        except SetupError as error:
            raise self._lacks(f"a shell and Python 3.11 or later ({error.cause})") from None
        python = self._python(_PREDICTOR_PYTHONS, "3.11 or later, for the predictor")
        worker, framework_layer = self._framework()
        name = self._resolution.container.image if self._from_recipe else self._own_name
        image = add_layer(self._engine, self._image, self._libraries(python), self._own_name, self._reporter)
        if framework_layer:
            image = add_layer(self._engine, image, framework_layer, name, self._reporter)
        predictor = Layer("the predictor", _PREDICTOR, predictor_digest(), copy_predictor, python.executable)
        image = add_layer(self._engine, image, predictor, name, self._reporter)
        return PredictorImage(image, python.executable, worker)

    def _base(self) -> Image:
        name = self._base_name
        if image := self._engine.find_image(name, self._hint):
            return image
        if self._settings.offline:
            raise SetupError(
                f"the image {name} is not here, and we are offline", code="PULL_FAILED", hint=self._hint
            )
        return self._engine.pull(name, self._reporter, self._hint)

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

        def fill(folder: Path) -> None:
            fetch_python(version, self._resolution.platform.arch, libc, folder, self._settings)

        folder = ADDED_PYTHON.format(version)
        layer = Layer(f"Python {version}", folder, version, fill, f"{folder}/bin/python3")
        self._image = add_layer(self._engine, self._image, layer, self._own_name, self._reporter)
        self._pythons = survey_pythons(self._engine, self._image, self._settings)

    def _libraries(self, python: ImagePython) -> Layer:
        requirements = predictor_requirements()

        def fill(folder: Path) -> None:
            # The versions installed here, where the image's Python allows, so that both runtimes agree.
            pinned = pin(
                list(requirements), self._destination(python), self._settings, preferred=requirements.values()
            )
            self._collect(pinned, python, folder)

        return Layer("the predictor's libraries", _LIBRARIES, requirements, fill, python.executable)

    def _framework(self) -> tuple[Interpreter, Layer | None]:
        """A named image's own framework is used where it has one."""
        framework = self._resolution.framework.manifest
        module = _FRAMEWORK_MODULES.get(adapter_name(framework), adapter_name(framework))
        usable = [python for python in self._pythons if python.minor >= 6]
        own = next((python for python in usable if module in python.modules), None)
        if framework.adapter_code and not framework.recipe:
            # Only the adapter knows what it imports.
            own = own or usable[0]
        if own and not self._from_recipe:
            layer = self._requirements_layer(own)
            # Without -I, since such images often find their framework through PYTHONPATH.
            return Interpreter(command=(own.executable,), packages=(_FRAMEWORK,) if layer else ()), layer
        if framework.recipe is None:
            raise self._lacks(f"the module {module} in Python 3.6 or later")
        needs = Needs.of(self._resolution)
        allowed = allowed_pythons(needs.recipe)[: None if needs.locked is None else 1]
        python = self._python(allowed, f"{' or '.join(allowed)}, for {needs.title}")

        def fill(folder: Path) -> None:
            destination = self._destination(python)
            pinned = needs.locked or pin_recipe(
                needs.recipe, needs.requirements, needs.device, destination, self._settings
            )
            self._collect(pinned, python, folder, needs.recipe)

        layer = Layer(needs.title, _FRAMEWORK, needs.key, fill, python.executable)
        return Interpreter(command=(python.executable, "-I"), packages=(_FRAMEWORK,)), layer

    def _requirements_layer(self, python: ImagePython) -> Layer | None:
        requirements = sorted(self._resolution.model.hooks.packages)
        if not requirements:
            return None

        def fill(folder: Path) -> None:
            self._collect(pin(requirements, self._destination(python), self._settings), python, folder)

        return Layer("the hooks' requirements", _FRAMEWORK, requirements, fill, python.executable)

    def _destination(self, python: ImagePython) -> Destination:
        return Destination.foreign(self._resolution.platform, python.version, python.glibc_minor)

    def _collect(
        self, pinned: Sequence[str], python: ImagePython, folder: Path, recipe: Recipe | None = None
    ) -> None:
        options = [f"--target={folder}", *index_options(recipe)]
        install(pinned, self._destination(python), self._settings, options)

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

"""The image that runs a resolved model: a base, the predictor's libraries, the framework, the predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlmodelscope.containers.bundling import adapter_name
from mlmodelscope.containers.docker_engine import Engine, Image
from mlmodelscope.containers.image_survey import ImagePython, survey_pythons
from mlmodelscope.containers.layers import Layer, add_layer
from mlmodelscope.containers.needs import Needs
from mlmodelscope.containers.packages import Destination, index_options, install, pin, pin_recipe
from mlmodelscope.containers.product import copy_predictor, predictor_digest, predictor_requirements
from mlmodelscope.containers.pythons import allowed_pythons
from mlmodelscope.errors import SetupError
from mlmodelscope.manifests.framework import Recipe
from mlmodelscope.predictor.bundle import Interpreter
from mlmodelscope.progress import Reporter
from mlmodelscope.resolver.resolution import BUILT_IMAGE_PREFIX, Resolution
from mlmodelscope.settings import Settings

_LIBRARIES, _FRAMEWORK, _PREDICTOR = (
    f"/opt/mlmodelscope/{name}" for name in ("libraries", "framework", "predictor")
)
_PREDICTOR_PYTHON_MINOR = 11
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


class _Assembly:
    def __init__(
        self, engine: Engine, resolution: Resolution, settings: Settings, reporter: Reporter
    ) -> None:
        self._engine = engine
        self._resolution = resolution
        self._settings = settings
        self._reporter = reporter
        container = resolution.container
        self._from_recipe = container.source == "framework" and container.image.startswith(BUILT_IMAGE_PREFIX)
        self._base_name = settings.base_image if self._from_recipe else container.image
        self._hint = (
            _BASE_HINT if self._from_recipe else _OVERRIDE_HINT if container.source == "manifest" else ""
        )

    def assemble(self) -> PredictorImage:
        image = self._base()
        try:
            pythons = survey_pythons(self._engine, image, self._settings)
        except SetupError as error:
            raise self._lacks(
                f"a shell and Python 3.{_PREDICTOR_PYTHON_MINOR} or later ({error.cause})"
            ) from None
        python = next((python for python in pythons if python.minor >= _PREDICTOR_PYTHON_MINOR), None)
        if python is None:
            raise self._lacks(f"Python 3.{_PREDICTOR_PYTHON_MINOR} or later, for the predictor", pythons)
        worker, framework_layer = self._framework(pythons)
        own_name = f"{BUILT_IMAGE_PREFIX}predictor:{self._resolution.platform.arch}"
        name = self._resolution.container.image if self._from_recipe else own_name
        image = add_layer(self._engine, image, self._libraries(python), own_name, self._reporter)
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

    def _libraries(self, python: ImagePython) -> Layer:
        requirements = predictor_requirements()

        def fill(folder: Path) -> None:
            # The versions installed here, where the image's Python allows, so that both runtimes agree.
            pinned = pin(
                list(requirements), self._destination(python), self._settings, preferred=requirements.values()
            )
            self._collect(pinned, python, folder)

        return Layer("the predictor's libraries", _LIBRARIES, requirements, fill, python.executable)

    def _framework(self, pythons: Sequence[ImagePython]) -> tuple[Interpreter, Layer | None]:
        """A named image's own framework is used where it has one."""
        framework = self._resolution.framework.manifest
        module = _FRAMEWORK_MODULES.get(adapter_name(framework), adapter_name(framework))
        own = next((python for python in pythons if module in python.modules and python.minor >= 6), None)
        if own and not self._from_recipe:
            layer = self._requirements_layer(own)
            # Without -I, since such images often find their framework through PYTHONPATH.
            return Interpreter(command=(own.executable,), packages=(_FRAMEWORK,) if layer else ()), layer
        if framework.recipe is None:
            raise self._lacks(f"the module {module} in Python 3.6 or later", pythons)
        needs = Needs.of(self._resolution)
        allowed = allowed_pythons(needs.recipe)[: None if needs.locked is None else 1]
        python = next((python for python in pythons if python.version in allowed), None)
        if python is None:
            raise self._lacks(f"Python {' or '.join(allowed)}, for {needs.title}", pythons)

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

    def _lacks(self, what: str, pythons: Sequence[ImagePython] = ()) -> SetupError:
        versions = ", ".join(sorted({python.version for python in pythons}))
        return SetupError(
            f"the image {self._base_name} lacks {what}" + (f"; it has Python {versions}" if versions else ""),
            code="UNUSABLE_IMAGE",
            hint="Name another base in MLMODELSCOPE_BASE_IMAGE." if self._from_recipe else self._hint,
        )

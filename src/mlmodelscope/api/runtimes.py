"""Chooses between this machine and a container, and makes a model ready for the one chosen."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.resolving import resolve
from mlmodelscope.api.trust import untrusted_code
from mlmodelscope.containers.bundling import make_bundle
from mlmodelscope.containers.environments import local_interpreter
from mlmodelscope.containers.needs import Needs
from mlmodelscope.errors import InputError, ResolutionError, SetupError, TrustError
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.platforms import host_platform
from mlmodelscope.predictor.engine import Predictor
from mlmodelscope.predictor.runner import Launch
from mlmodelscope.progress import Reporter
from mlmodelscope.resolver.resolution import Resolution
from mlmodelscope.resources.model_folder import fetch_model
from mlmodelscope.settings import Settings

if TYPE_CHECKING:
    from mlmodelscope.containers.docker_engine import Engine

Runtime = Literal["auto", "local", "docker"]
_TRUST_HINT = (
    "If you trust it, pass --trust-code, or run `modelscope trust FOLDER` once for your own manifests."
)


@dataclass(frozen=True)
class Placement:
    resolution: Resolution
    engine: "Engine | None"
    """None for this machine."""


def place(
    model: PathLike | ModelDocument,
    runtime: Runtime,
    trust_code: bool,
    settings: Settings,
    reporter: Reporter,
    **resolving: Any,
) -> Placement:
    """`resolving` holds further arguments of `resolve`. One note says which runtime it is, and why."""
    if runtime not in ("auto", "local", "docker"):
        raise InputError(f"runtime must be auto, local or docker, not {runtime!r}")

    def in_docker(engine: "Engine", reason: str) -> Placement:
        resolution = resolve(model, arch=engine.arch, settings=settings, **resolving)
        return _announced(Placement(resolution, engine), f"in Docker{reason}", reporter)

    if runtime == "docker":
        return in_docker(_connect(), "")
    try:
        resolution = resolve(
            model, system=host_platform().system, needs_recipe=True, settings=settings, **resolving
        )
    except ResolutionError:
        if runtime == "local":
            raise
        resolve(model, settings=settings, **resolving)
        return in_docker(_connect(), ", as no recipe fits this machine")
    code = None if trust_code else untrusted_code(resolution, settings)
    if code is None:
        return _announced(Placement(resolution, None), "on this machine", reporter)
    refusal = f"{resolution.model.manifest.name} has untrusted code ({code})"
    if runtime == "local":
        raise TrustError(f"{refusal}, so it may not run on this machine", hint=_TRUST_HINT)
    try:
        engine = _connect()
    except SetupError:
        raise TrustError(
            f"{refusal}, which needs Docker, and Docker cannot be reached", hint=_TRUST_HINT
        ) from None
    return in_docker(engine, f", as it has untrusted code ({code})")


def prepare_launch(placement: Placement, settings: Settings, reporter: Reporter) -> Launch:
    """Fetches the model's files, and builds its environment or image."""
    resolution, engine = placement.resolution, placement.engine
    with ExitStack() as held:
        if engine:
            held.callback(engine.close)
        has_code = resolution.model.hooks.sources or resolution.framework.manifest.adapter_code
        files = held.enter_context(
            fetch_model(resolution.resources, settings, reporter, reader="hooks" if has_code else "framework")
        )
        if engine is None:
            interpreter = local_interpreter(Needs.of(resolution), settings, reporter, held)
            bundle = make_bundle(resolution, files, interpreter, files.path)
            return Launch(bundle, partial(Predictor.start, bundle), held.pop_all().close)

        from mlmodelscope.containers.container_runner import ContainerRunner
        from mlmodelscope.containers.images import predictor_image
        from mlmodelscope.containers.layers import Builder

        image = predictor_image(Builder(engine, settings, reporter, held), resolution)
        bundle = make_bundle(resolution, files, image.worker, files.path)
        return Launch(bundle, partial(ContainerRunner.start, engine, image, bundle), held.pop_all().close)


def _connect() -> "Engine":
    from mlmodelscope.containers.docker_engine import Engine

    return Engine()


def _announced(placement: Placement, where: str, reporter: Reporter) -> Placement:
    resolution = placement.resolution
    model, framework = resolution.model.manifest, resolution.framework.manifest
    reporter.note(f"Running {model.name} {model.version} with {framework.name} {framework.version} {where}.")
    for note in resolution.notes:
        reporter.note(note)
    if placement.engine is None and resolution.container.source == "manifest":
        reporter.note(
            f"The manifest's container, {resolution.container.image}, is unused in the local runtime."
        )
    return placement

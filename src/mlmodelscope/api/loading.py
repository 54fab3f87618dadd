"""Starts a model: resolve, fetch, and launch its predictor."""

from collections.abc import Sequence
from contextlib import ExitStack

from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.model import Model
from mlmodelscope.api.runtimes import Placement, Runtime, place
from mlmodelscope.containers.bundling import make_bundle
from mlmodelscope.containers.environments import local_interpreter
from mlmodelscope.containers.needs import Needs
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.predictor.handle import Handle, ThreadHandle
from mlmodelscope.predictor.scheduler import Limits
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resources.model_folder import ModelFolder, fetch_model
from mlmodelscope.settings import Settings


def load(
    model: PathLike | ModelDocument,
    *,
    runtime: Runtime = "auto",
    trust_code: bool = False,
    device: str = "cpu",
    frameworks: PathLike | Sequence[PathLike] | None = None,
    framework_container: bool = False,
    locked: PathLike | None = None,
    timeout: float = Limits.batch_seconds,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> Model:
    """Starts a model, fetching and building whatever is missing. Close it, or use it in a `with` block.

    Args:
        model: A manifest's path or URL, `[framework/]name[@range]`, or a loaded manifest.
        runtime: `auto` is `local` for models that are built in, free of code or trusted, and else `docker`.
        trust_code: Let this model's code run on this machine.
        device: `cpu` or `gpu`.
        frameworks: Files or folders of framework manifests, which replace the known set.
        framework_container: Ignore the containers that the model's manifest names.
        locked: A lock file. Any drift from it is refused.
        timeout: Seconds that one batch may take before its worker is replaced.
        reporter: Is told the runtime, and the progress of downloads and builds.

    Raises:
        ModelscopeError: Its subclass says which step failed.
    """
    settings = settings or Settings.from_environment()
    placement = place(
        model,
        runtime,
        trust_code,
        settings,
        reporter,
        device=device,
        frameworks=frameworks,
        framework_container=framework_container,
        locked=locked,
    )
    with ExitStack() as held:
        if placement.engine:
            held.callback(placement.engine.close)
        files = held.enter_context(fetch_model(placement.resolution.resources, settings, reporter))
        handle = _launch(placement, files, Limits(batch_seconds=timeout), settings, reporter)
        return Model(placement.resolution, "docker" if placement.engine else "local", handle, held.pop_all())


def _launch(
    placement: Placement, files: ModelFolder, limits: Limits, settings: Settings, reporter: Reporter
) -> Handle:
    resolution, engine = placement.resolution, placement.engine
    if engine is None:
        interpreter = local_interpreter(Needs.of(resolution), settings, reporter)
        return ThreadHandle(make_bundle(resolution, files, interpreter, files.path), limits)

    from mlmodelscope.containers.container_handle import MODEL_FOLDER, ContainerHandle
    from mlmodelscope.containers.images import predictor_image

    image = predictor_image(engine, resolution, settings, reporter)
    return ContainerHandle(
        engine, image, make_bundle(resolution, files, image.worker, MODEL_FOLDER), files.path, limits
    )

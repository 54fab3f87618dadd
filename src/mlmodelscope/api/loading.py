"""Starts a model: resolve, fetch, and launch its predictor."""

from collections.abc import Sequence
from contextlib import ExitStack

from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.model import Model
from mlmodelscope.api.runtimes import Runtime, place, prepare_launch
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.predictor.handle import Handle
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.progress import SILENT, Reporter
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
        launch = prepare_launch(placement, settings, reporter)
        held.callback(launch.release)
        handle = Handle(launch, Limits(batch_seconds=timeout))
        return Model(placement.resolution, "docker" if placement.engine else "local", handle, held.pop_all())

"""Fetches a model's files."""

from collections.abc import Sequence

from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.resolving import find_model, resolve
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.manifests.resources import list_resources
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resources.model_folder import ModelFolder, fetch_model
from mlmodelscope.settings import Settings


def fetch(
    model: PathLike | ModelDocument,
    *,
    locked: PathLike | None = None,
    device: str = "cpu",
    frameworks: PathLike | Sequence[PathLike] | None = None,
    framework_container: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> ModelFolder:
    """Downloads and verifies a model's files. None of its code runs.

    Args:
        model: A manifest's path or URL, `[framework/]name[@range]`, or a loaded manifest.
        locked: A lock file, whose hashes and commits the files must have.
        device, frameworks, framework_container: As for `resolve`. Unless one of these or `locked` is
            given, the model's framework need not resolve.

    Returns:
        A read-only folder of the files. Use it in a `with` block: pruning leaves it alone until the end.

    Raises:
        FetchError: A file could not be fetched, or failed its check. Nothing unverified is kept.
    """
    settings = settings or Settings.from_environment()
    if locked or frameworks or framework_container or device != "cpu":
        resources = resolve(
            model,
            device=device,
            frameworks=frameworks,
            framework_container=framework_container,
            locked=locked,
            settings=settings,
            reporter=reporter,
        ).resources
    else:
        resources = list_resources(
            model if isinstance(model, ModelDocument) else find_model(model, settings, reporter)
        )
    return fetch_model(resources, settings, reporter, reader="user")

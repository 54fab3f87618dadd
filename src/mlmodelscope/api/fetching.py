"""Fetches a model's files, and looks after the cache that holds them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.resolving import find_model, resolve
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.manifests.resources import list_resources
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resources import upkeep
from mlmodelscope.resources.cache import open_cache
from mlmodelscope.resources.model_folder import ModelFolder, fetch_model
from mlmodelscope.resources.upkeep import CachedModel, Pruning, Verification
from mlmodelscope.settings import Settings

if TYPE_CHECKING:
    from mlmodelscope.containers.upkeep import Build, BuildPruning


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


def list_cache(*, settings: Settings | None = None, reporter: Reporter = SILENT) -> list[CachedModel]:
    """The model folders in the cache, most recently used first."""
    with open_cache(settings or Settings.from_environment(), reporter) as cache:
        return upkeep.list_models(cache)


def list_builds(*, settings: Settings | None = None, reporter: Reporter = SILENT) -> list["Build"]:
    """The environments and image layers that have been built here, most recently used first."""
    from mlmodelscope.containers import upkeep as builds

    return builds.list_builds(settings or Settings.from_environment(), reporter)


def prune_builds(
    unused_for: timedelta = timedelta(days=30),
    *,
    dry_run: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> "BuildPruning":
    """Removes the environments and image layers that have gone unused for that long, and are not in use."""
    from mlmodelscope.containers import upkeep as builds

    return builds.prune_builds(unused_for, settings or Settings.from_environment(), reporter, dry_run=dry_run)


def verify_cache(*, settings: Settings | None = None, reporter: Reporter = SILENT) -> Verification:
    """Hashes every cached file. Damaged ones are removed, and fetched again when next needed."""
    with open_cache(settings or Settings.from_environment(), reporter) as cache:
        return upkeep.verify(cache, reporter)


def prune_cache(
    unused_for: timedelta = timedelta(days=30),
    *,
    dry_run: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> Pruning:
    """Removes unfinished downloads, and the models that have gone unused for that long.

    It waits for any fetch that is under way, and never removes what a running model uses.
    """
    with open_cache(settings or Settings.from_environment(), reporter, exclusive=True) as cache:
        return upkeep.prune(cache, unused_for, dry_run=dry_run)

"""Lists, verifies and prunes what is kept on this machine: models' files, environments and images."""

import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.copies import prune_copies
from mlmodelscope.resources import upkeep
from mlmodelscope.resources.cache import open_cache
from mlmodelscope.resources.upkeep import CachedModel, Pruning, Verification
from mlmodelscope.settings import Settings

if TYPE_CHECKING:
    from mlmodelscope.containers.upkeep import Build, BuildPruning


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

    That includes this machine's copies of a team registry's files.

    It waits for any fetch that is under way, and never removes what a running model uses.
    """
    settings, cutoff = settings or Settings.from_environment(), time.time() - unused_for.total_seconds()
    with open_cache(settings, reporter, exclusive=True) as cache:
        pruning = upkeep.prune(cache, unused_for, dry_run=dry_run)
        sources = {folder for model in pruning.kept for url in model.urls for folder in Path(url).parents}

        def is_wanted(folder: Path) -> bool:
            return folder in sources or folder.stat().st_mtime > cutoff

        return replace(pruning, freed=pruning.freed + prune_copies(settings, is_wanted, dry_run=dry_run))

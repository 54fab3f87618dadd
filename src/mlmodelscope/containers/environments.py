"""Framework environments on this machine: built once, whole or not at all, and shared between models."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from mlmodelscope.containers.needs import Needs, short_digest
from mlmodelscope.containers.usage import Entry, entries_in, environments_folder
from mlmodelscope.predictor.bundle import Interpreter
from mlmodelscope.progress import Reporter
from mlmodelscope.settings import Settings


def local_interpreter(
    needs: Needs, settings: Settings, reporter: Reporter, held: ExitStack | None = None
) -> Interpreter:
    """Until `held` closes, pruning leaves the environment alone."""
    folder = environments_folder(settings)
    entry = _like_the_lock(needs, folder) or Entry(folder / needs.key)
    with ExitStack() as briefly:
        entry.hold(held or briefly, reporter)
        if not _is_whole(entry):
            _build_once(entry, needs, settings, reporter)
        entry.record.touch()
    return Interpreter(command=(str(_python_of(entry.path)), "-I"))


def _python_of(folder: Path) -> Path:
    return folder / "bin" / "python"


def _is_whole(entry: Entry) -> bool:
    # Follows the link, so an environment whose Python has been removed is built again.
    return _python_of(entry.path).exists() and bool(entry.read())


def _like_the_lock(needs: Needs, folder: Path) -> Entry | None:
    """An environment that was built without the lock, and holds exactly what it pins."""
    if needs.locked is None:
        return None
    from mlmodelscope.containers.pythons import allowed_pythons

    wanted = _content(needs, allowed_pythons(needs.recipe)[0], needs.locked)
    return next(
        (each for each in entries_in(folder) if each.read().get("content") == wanted and _is_whole(each)),
        None,
    )


def _content(needs: Needs, python: str, pinned: Sequence[str]) -> str:
    return short_digest(python, needs.recipe.index, sorted(pinned))


def _build_once(entry: Entry, needs: Needs, settings: Settings, reporter: Reporter) -> None:
    with reporter.task(f"Installing {needs.title}"), entry.building(needs.title, reporter):
        if _is_whole(entry):
            return
        reporter.note(f"Building an environment for {needs.title}; this happens once.")
        try:
            for leftover in (entry.staging, entry.path):
                shutil.rmtree(leftover, ignore_errors=True)
            content = _build(entry.staging, needs, settings)
            entry.write(title=needs.full_title, content=content)
            entry.staging.rename(entry.path)
        finally:
            shutil.rmtree(entry.staging, ignore_errors=True)


def _build(folder: Path, needs: Needs, settings: Settings) -> str:
    """Returns a digest of what it holds."""
    from mlmodelscope.containers.packages import Destination, index_options, install, pin_recipe
    from mlmodelscope.containers.pythons import allowed_pythons
    from mlmodelscope.containers.uv import run_uv

    allowed = allowed_pythons(needs.recipe)
    wanted = needs.recipe.python
    if needs.locked is not None:
        allowed, wanted = allowed[:1], allowed[0]
    is_ours_allowed = f"{sys.version_info.major}.{sys.version_info.minor}" in allowed
    run_uv(
        [
            "venv",
            "--no-project",
            "--relocatable",
            f"--python={sys.executable if is_ours_allowed else wanted}",
            str(folder.absolute()),
        ],
        settings,
        failure=f"{needs.title} needs Python {wanted}, which was neither found nor fetched",
        hint=f"Install one and put it on PATH, for example with `conda create -n old -c conda-forge "
        f"python={allowed[0]}`. Or use --runtime docker.",
    )
    destination = Destination.interpreter(_python_of(folder.absolute()))
    pinned = needs.locked or pin_recipe(needs.recipe, needs.requirements, needs.device, destination, settings)
    install(pinned, destination, settings, index_options(needs.recipe))
    return _content(needs, next(folder.glob("lib/python3.*")).name.removeprefix("python"), pinned)

"""Framework environments on this machine: built once, whole or not at all, and shared between models."""

import shutil
import sys
from pathlib import Path

from mlmodelscope.containers.needs import Needs
from mlmodelscope.predictor.bundle import Interpreter
from mlmodelscope.progress import Reporter
from mlmodelscope.settings import Settings


def local_interpreter(needs: Needs, settings: Settings, reporter: Reporter) -> Interpreter:
    folder = settings.home / "environments" / needs.key
    # Follows the link, so an environment whose Python has been removed is built again.
    if not _python_of(folder).exists():
        _build_once(folder, needs, settings, reporter)
    return Interpreter(command=(str(_python_of(folder)), "-I"))


def _python_of(folder: Path) -> Path:
    return folder / "bin" / "python"


def _build_once(folder: Path, needs: Needs, settings: Settings, reporter: Reporter) -> None:
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = folder.with_suffix(".partial")
    with reporter.task(f"Installing {needs.title}"), FileLock(folder.with_suffix(".lock")):
        if _python_of(folder).exists():
            return
        reporter.note(f"Building an environment for {needs.title}; this happens once.")
        try:
            for leftover in (staging, folder):
                shutil.rmtree(leftover, ignore_errors=True)
            _build(staging, needs, settings)
            staging.rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _build(folder: Path, needs: Needs, settings: Settings) -> None:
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
            str(folder),
        ],
        folder.parent,
        settings,
        failure=f"{needs.title} needs Python {wanted}, which was neither found nor fetched",
        hint=f"Install one and put it on PATH, for example with `conda create -n old -c conda-forge "
        f"python={allowed[0]}`. Or use --runtime docker.",
    )
    destination = Destination.interpreter(_python_of(folder))
    pinned = needs.locked or pin_recipe(needs.recipe, needs.requirements, needs.device, destination, settings)
    install(pinned, destination, settings, index_options(needs.recipe))

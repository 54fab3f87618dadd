"""Serves models over HTTP and gRPC."""

import os
import resource
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from mlmodelscope.access import Access, listen, url_of
from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.runtimes import Runtime, place, prepare_launch
from mlmodelscope.errors import InputError
from mlmodelscope.manifests.entries import Query, normalize_name
from mlmodelscope.predictor.runner import Launch
from mlmodelscope.predictor.serving.config import TOKEN_SETTING, ServerConfig
from mlmodelscope.predictor.serving.server import run_server
from mlmodelscope.predictor.serving.slots import Offer
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.library import open_library
from mlmodelscope.settings import Settings
from mlmodelscope.versions import LATEST, parse_model_version

# The most that every macOS grants.
_OPEN_FILES = 10240


def serve(
    models: PathLike | Sequence[PathLike] = (),
    config: ServerConfig | None = None,
    *,
    all_models: bool = False,
    token: str | None = None,
    runtime: Runtime = "auto",
    trust_code: bool = False,
    on_listening: Callable[[str], None] = lambda url: None,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
    **resolving: Any,
) -> None:
    """Serves `models` from one port until SIGTERM or Ctrl-C.

    Args:
        models: Each a manifest's path or URL, or `[framework/]name[@range]`. They stay loaded.
        all_models: Also offer every model of the registry, loaded on first use and unloaded when idle.
        token: What callers must send. By default `MLMODELSCOPE_TOKEN`; needed beyond loopback.
        on_listening: Is given the server's URL.
        resolving: `device`, `frameworks`, `framework_container` and `locked`, as for `load`.

    Raises:
        ModelscopeError: A named model cannot be resolved, trusted or fetched, or none of them starts.
    """
    config = config or ServerConfig()
    settings = settings or Settings.from_environment()
    references = [models] if isinstance(models, (str, os.PathLike)) else list(models)
    if not references and not all_models:
        raise InputError("there is nothing to serve", hint="Name a model, or pass --all.")
    access = Access(config.host, token or os.environ.get(TOKEN_SETTING, "").strip() or None, TOKEN_SETTING)

    def prepare(reference: PathLike) -> Launch:
        placement = place(reference, runtime, trust_code, settings, reporter, **resolving)
        return prepare_launch(placement, settings, reporter)

    _allow_many_open_files()
    with listen(config.host, config.port) as listener, ExitStack() as held:
        offers = []
        for launch in map(prepare, references):
            held.callback(launch.release)
            offers.append(Offer(launch.bundle.manifest.name, launch.bundle.manifest.version, launch))
        if all_models:
            offers += list(_registry_offers(offers, prepare, settings))
        on_listening(url_of(listener))
        run_server(offers, listener, access, config)


def _allow_many_open_files() -> None:
    """Each model and each caller takes a few, and a shell starts with 1,024, or 256 on macOS."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(_OPEN_FILES, most)
    if 0 <= allowed < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


def _registry_offers(
    named: Sequence[Offer], prepare: Callable[[str], Launch], settings: Settings
) -> Iterator[Offer]:
    with open_library(settings) as library:
        entries = library.listing(Query("model", hidden=False))
    taken = {(normalize_name(offer.name), parse_model_version(offer.version)) for offer in named}
    for entry in entries:
        version = parse_model_version(entry.version)
        if (identity := (normalize_name(entry.name), version)) not in taken:
            taken.add(identity)
            exactly = LATEST if entry.version == LATEST else f"={version}"
            yield Offer(entry.name, entry.version, partial(prepare, f"{entry.name}@{exactly}"))

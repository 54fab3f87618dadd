"""Serves this machine's registry to a team."""

from collections.abc import Callable
from contextlib import closing

from mlmodelscope.access import DEFAULT_HOST, Access, listen, url_of
from mlmodelscope.errors import ResolutionError
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.platforms import Platform
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.library import Library, store_folder
from mlmodelscope.registry.server import create_app, run_app
from mlmodelscope.registry.store import Store
from mlmodelscope.resolver.frameworks import Target
from mlmodelscope.resolver.resolution import Resolution, resolve_document
from mlmodelscope.settings import Settings


def serve_registry(
    host: str = DEFAULT_HOST,
    port: int = 8700,
    *,
    on_listening: Callable[[str], None] = lambda url: None,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> None:
    """Serves the API and the catalogue page until interrupted. `on_listening` is given the URL.

    Writes need `settings.registry_token`, and so does everything else when `host` is not loopback.
    """
    settings = settings or Settings.from_environment()
    access = Access(host, settings.registry_token, "MLMODELSCOPE_REGISTRY_TOKEN")
    with closing(Store(store_folder(settings))) as store:
        store.check_format()
    app = create_app(store_folder(settings), access, _explain)
    with listen(host, port) as listener:
        if not access.token:
            reporter.note(f"The registry is read-only, since {access.token_setting} is not set.")
        on_listening(url_of(listener))
        run_app(app, listener)


def _explain(model: ModelDocument, platform: Platform, library: Library) -> Resolution:
    name = model.manifest.framework.name
    if not (versions := library.frameworks(name)):
        raise ResolutionError(f"the registry has no version of {name}", code="UNKNOWN_FRAMEWORK")
    return resolve_document(model, versions, Target(platform))

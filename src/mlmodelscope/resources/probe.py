"""Small questions about a URL. Both honour mirrors and offline mode."""

from mlmodelscope.errors import FetchError, ManifestError
from mlmodelscope.manifests.resources import Resource
from mlmodelscope.manifests.urls import last_segment, public_url
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resources.cache import open_cache
from mlmodelscope.resources.mirrors import offline_error, rewrite
from mlmodelscope.resources.request import Request
from mlmodelscope.resources.run import Run
from mlmodelscope.settings import Settings


def check_url(url: str, settings: Settings) -> None:
    """Raises `FetchError` unless the URL can be reached. Pass a resource's `private_url` if it has one."""
    try:
        route = rewrite(url, settings)
        if settings.offline and route.needs_network:
            raise offline_error(url, "it cannot be checked, since offline mode is on")
        with Run(settings, SILENT) as run:
            route.source().check(route.url, run, is_mirrored=route.is_mirrored)
    except ManifestError as error:
        raise FetchError(error.cause, code=error.code, place=error.place) from error


def read_url(url: str, settings: Settings, limit: int, reporter: Reporter = SILENT) -> bytes:
    """A file of at most `limit` bytes, such as a manifest. Offline, it is the last copy."""
    resource = Resource("extra", public_url(url), name=last_segment(url), private_url=url)
    with open_cache(settings, reporter) as cache, Run(settings, reporter) as run:
        request = Request([resource], cache, run, size_limit=limit)
        content = request.pinned() or request.obtain()
        request.note_use()
        if "" not in content.files:
            raise FetchError("this is a folder, not a file", code="NOT_FOUND", place=resource.url)
        path = cache.blobs.path(content.files[""])
        if path.stat().st_size > limit:
            cause = f"the file is larger than {limit:,} bytes"
            raise FetchError(cause, code="FILE_TOO_LARGE", place=resource.url)
        return path.read_bytes()

"""Where a URL is really fetched from, once the user's mirrors have had their say."""

import importlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast
from urllib.parse import unquote

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests import urls
from mlmodelscope.resources.content import Content
from mlmodelscope.resources.job import Job
from mlmodelscope.resources.run import Run
from mlmodelscope.settings import Settings


class Source(Protocol):
    def fetch(self, job: Job) -> Content: ...

    def check(self, url: str, run: Run, *, is_mirrored: bool) -> None: ...


@dataclass(frozen=True)
class Route:
    url: str
    is_mirrored: bool = False

    @property
    def needs_network(self) -> bool:
        return not urls.is_on_this_machine(self.url)

    def source(self) -> Source:
        """Imported only now, since each source brings a heavy library."""
        kind = urls.source_kind(self.url)
        if kind == "unknown":
            raise FetchError(
                "this kind of URL is not supported",
                code="BAD_URL",
                place=urls.public_url(self.url),
                hint="Use http(s)://, s3://, git::, hf:// or a path, or map it in MLMODELSCOPE_MIRRORS.",
            )
        return cast(Source, importlib.import_module(f"mlmodelscope.resources.sources.{kind}"))


def rewrite(url: str, settings: Settings) -> Route:
    """A mirror of a host also serves the `git::` and `s3::` URLs on that host."""
    is_git = urls.source_kind(url) == "git"
    route = _rewrite(url, settings, is_git)
    forced = re.match(r"git(::|\+)|s3::", url)
    if route.is_mirrored or not forced:
        return route
    inner = _rewrite(url[forced.end() :], settings, is_git)
    if not inner.is_mirrored:
        return route
    stays_git = is_git and not inner.url.startswith(("git::", "git+"))
    return Route(f"git::{inner.url}", is_mirrored=True) if stays_git else inner


def _rewrite(url: str, settings: Settings, is_git: bool) -> Route:
    """The longest prefix wins. It must end where a host or a path segment does."""
    for prefix, replacement in sorted(settings.mirrors, key=lambda mirror: -len(mirror[0])):
        rest = url.removeprefix(prefix)
        if rest == url or not (prefix.endswith(("/", ":")) or rest[:1] in ("", "/", "?", "@")):
            continue
        if ".." in re.split(r"[/\\?]", unquote(rest)):
            raise FetchError("`..` would lead out of the mirror", code="BAD_URL", place=urls.public_url(url))
        if rest.startswith("@"):
            # A revision after a repository's name; after a bare host it would name another host.
            if not (prefix.count("/") > 2 and replacement.count("/") > 2):
                continue
            return Route(replacement + rest, is_mirrored=True)
        return Route(_joined(replacement, rest, is_git), is_mirrored=True)
    return Route(url)


def _joined(replacement: str, rest: str, is_git: bool) -> str:
    if urls.source_kind(replacement) == "local":
        folder = Path(urls.local_path(replacement)).expanduser().absolute()
        if is_git:
            return f"git::{folder.as_uri()}/{rest.removeprefix('/')}"
        return str(folder / unquote(rest.partition("?")[0]).lstrip("/"))
    if replacement.endswith(("://", ":")) or rest[:1] in ("", "?"):
        return replacement + rest
    if replacement.startswith("s3://"):
        # Keys are written as they are, not percent-encoded.
        rest = unquote(rest)
    base, mark, query = replacement.partition("?")
    joined = f"{base.rstrip('/')}/{rest.removeprefix('/')}"
    return joined + ("&" if mark and "?" in joined else mark) + query


def offline_error(url: str, cause: str) -> FetchError:
    return FetchError(
        cause,
        code="OFFLINE",
        place=urls.public_url(url),
        hint="Run it once without --offline (or MLMODELSCOPE_OFFLINE), or name a local folder as its mirror.",
    )

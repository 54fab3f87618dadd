"""The catalogue page. Everything that a manifest says is shown as text, its links included."""

from collections.abc import Callable
from functools import cache
from math import ceil
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from mlmodelscope.errors import ModelscopeError
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.manifests.entries import Entry, Query, normalize_name
from mlmodelscope.platforms import Platform, parse_platform
from mlmodelscope.registry.endpoints import open_store
from mlmodelscope.registry.library import Library

Explainer = Callable[[ModelDocument, Platform, Library], object]
"""Gives the model's resolution, which this layer cannot work out, or raises why there is none."""

_TEMPLATES = Path(__file__).parent / "templates"
_MODELS_PER_PAGE = 50
_PLATFORMS = (
    "linux/amd64/cpu",
    "linux/amd64/gpu",
    "linux/arm64/cpu",
    "linux/ppc64le/cpu",
    "linux/ppc64le/gpu",
    "darwin/arm64/cpu",
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def search_page(request: Request) -> Response:
    given = {key: request.query_params.get(key, "") for key in ("q", "framework", "task")}
    with open_store(request) as store:
        everything = Library(store).listing(Query("model", hidden=False))
    query = Query(text=given["q"], framework=given["framework"], task=given["task"])
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in filter(query.accepts, everything):
        groups.setdefault((normalize_name(entry.name), normalize_name(entry.framework)), []).append(entry)
    pages = max(1, ceil(len(groups) / _MODELS_PER_PAGE))
    asked = request.query_params.get("page", "")
    page = min(pages, max(1, int(asked[:9]))) if asked.isdecimal() else 1
    return _render(
        "search.html",
        given=given,
        frameworks=sorted({normalize_name(e.framework): e.framework for e in everything}.values()),
        tasks=sorted({entry.task for entry in everything}),
        total=len(groups),
        models=list(groups.values())[(page - 1) * _MODELS_PER_PAGE : page * _MODELS_PER_PAGE],
        page=page,
        pages=pages,
    )


def model_page(request: Request) -> Response:
    given = request.query_params
    with open_store(request) as store:
        library = Library(store)
        name = given.get("name", "")
        entries = library.listing(Query("model", name, given.get("framework", ""))) if name else []
        visible = [entry for entry in entries if not entry.hidden]
        asked = given.get("sha256")
        entry = next((e for e in entries if e.sha256 == asked) if asked else iter(visible or entries), None)
        if not entry:
            return _render("missing.html", 404, name=name)
        document = library.model(entry, with_files=False)
        platform = given.get("platform", _PLATFORMS[0])
        resolution, failure = None, None
        try:
            resolution = request.app.state.explain(document, parse_platform(platform), library)
        except ModelscopeError as error:
            failure = error
        return _render(
            "model.html",
            entry=entry,
            versions=[each for each in entries if each == entry or not each.hidden],
            manifest=document.manifest,
            text=document.text.decode(errors="replace"),
            findings=library.findings(entry),
            resolution=resolution,
            failure=failure,
            platform=platform,
            platforms=dict.fromkeys((*_PLATFORMS, platform)),
        )


def stylesheet(request: Request) -> Response:
    return FileResponse(_TEMPLATES / "style.css")


PAGE_ROUTES = (Route("/", search_page), Route("/model", model_page), Route("/style.css", stylesheet))


def _render(template: str, status: int = 200, **values: object) -> Response:
    return HTMLResponse(_environment().get_template(template).render(values), status, _HEADERS)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["link"] = _link
    return environment


def _link(path: str, **query: object) -> str:
    """Relative, so that the pages work under any prefix behind a proxy."""
    return f"{path}?{urlencode({key: value for key, value in query.items() if value})}"

"""The registry's HTTP API: each operation, with what its OpenAPI description says of it."""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response

from mlmodelscope.errors import RegistryError
from mlmodelscope.manifests.documents import ModelDocument, Origin
from mlmodelscope.manifests.entries import Entry, Query
from mlmodelscope.manifests.resources import list_resources
from mlmodelscope.registry import messages
from mlmodelscope.registry.records import Submission, load_record, named_paths, stored_path
from mlmodelscope.registry.store import Store

MAX_JSON_BYTES = 512 << 20
MAX_FILE_BYTES = 1 << 40

Body = TypeVar("Body", bound=messages.Message)


def open_store(request: Request) -> closing[Store]:
    return closing(Store(request.app.state.folder))


def health(request: Request) -> Response:
    """Answers while the server runs."""
    return Response(status_code=204)


def list_manifests(request: Request) -> Response:
    """One page of the published manifests."""
    given = messages.ListParameters.model_validate(dict(request.query_params))
    query = Query(given.kind, given.name, given.framework, given.task, given.text, given.hidden)
    with open_store(request) as store:
        found = list(islice(store.numbered_entries(query, given.after), given.limit + 1))
    items = [dict(zip(Entry._fields[:-1], entry, strict=False)) for _, entry in found[: given.limit]]
    return JSONResponse({"items": items, "next": found[-2][0] if len(found) > given.limit else None})


def get_manifest(request: Request) -> Response:
    """A manifest's original text, and the hashes of its files."""
    with open_store(request) as store:
        record = store.record(request.path_params["sha256"])
    return JSONResponse(messages.StoredManifest.of(record).model_dump(mode="json"))


async def add_manifests(request: Request) -> Response:
    """Publishes all of the manifests, or none. Upload their files first."""
    additions = await _read(request, messages.Additions)

    def publish() -> Response:
        with open_store(request) as store:
            submissions = [_submission(new, number, store) for number, new in enumerate(additions.manifests)]
            return JSONResponse({"outcomes": store.add(submissions, {})})

    return await run_in_threadpool(publish)


def remove_manifest(request: Request) -> Response:
    """Withdraws a manifest. Its version can be published again only with the same bytes."""
    with open_store(request) as store:
        store.remove(request.path_params["sha256"])
    return Response(status_code=204)


async def find_missing_blobs(request: Request) -> Response:
    """Which of these files the registry lacks."""
    sizes = (await _read(request, messages.Sizes)).sizes
    with open_store(request) as store:
        missing = [sha256 for sha256, size in sizes.items() if not store.blobs.holds(sha256, size)]
    return JSONResponse({"missing": missing})


def get_blob(request: Request) -> Response:
    """A stored file."""
    with open_store(request) as store:
        return FileResponse(store.blob(request.path_params["sha256"]), media_type="application/octet-stream")


async def put_blob(request: Request) -> Response:
    """Stores a file under its SHA-256."""
    received = 0
    with ExitStack() as stack:
        store = stack.enter_context(open_store(request))
        write = stack.enter_context(store.blobs.writer(request.path_params["sha256"]))
        async for chunk in request.stream():
            received += len(chunk)
            _check_size(received, MAX_FILE_BYTES)
            await run_in_threadpool(write, chunk)
        # Flushing a large file would hold up every other request.
        await run_in_threadpool(stack.close)
    return Response(status_code=204)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Callable[[Request], Response | Awaitable[Response]]
    takes: type[messages.Message] | type[bytes] | None = None
    """The query of a GET, or the body of any other."""
    gives: type[messages.Message] | type[bytes] | None = None


HEALTH_PATH = "/health"
OPERATIONS = (
    Operation("GET", HEALTH_PATH, health),
    Operation("GET", "/v1/manifests", list_manifests, messages.ListParameters, messages.Page),
    Operation("POST", "/v1/manifests", add_manifests, messages.Additions, messages.Outcomes),
    Operation("GET", "/v1/manifests/{sha256}", get_manifest, gives=messages.StoredManifest),
    Operation("DELETE", "/v1/manifests/{sha256}", remove_manifest),
    Operation("POST", "/v1/blobs/missing", find_missing_blobs, messages.Sizes, messages.Missing),
    Operation("GET", "/v1/blobs/{sha256}", get_blob, gives=bytes),
    Operation("PUT", "/v1/blobs/{sha256}", put_blob, takes=bytes),
)


async def _read(request: Request, form: type[Body]) -> Body:
    _check_size(int(request.headers.get("content-length", 0)), MAX_JSON_BYTES)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body), MAX_JSON_BYTES)
    return await run_in_threadpool(form.model_validate_json, body)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RegistryError(f"the request is larger than {limit >> 20} MiB", code="TOO_LARGE")


def _submission(new: messages.NewManifest, number: int, store: Store) -> Submission:
    """The server believes nothing that a client says of a manifest: it reads the text itself."""
    place, record = new.label or f"manifests[{number}]", new.to_record()
    origin = Origin("remote", place, Path("/"))
    document = load_record(record, origin, store.blob)
    if isinstance(document, ModelDocument):
        list_resources(document)
    named = {stored_path(path) for path in named_paths(document)}
    covered = {str(part) for name in new.files for part in (Path(name), *Path(name).parents)}
    if lacking := sorted(named - covered):
        raise RegistryError(
            f"names {lacking[0]}, which is not among its files", code="BAD_REQUEST", place=place
        )
    for name in new.files:
        if named.isdisjoint(map(str, (Path(name), *Path(name).parents))):
            raise RegistryError(f"does not name the file {name}", code="BAD_REQUEST", place=place)
    return Submission(Entry.of(document), record, place)

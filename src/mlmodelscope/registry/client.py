"""A team's registry, reached over HTTP. It offers what the local store does."""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import urlencode, urlsplit

import requests
from pydantic import ValidationError
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from mlmodelscope.access import check_token, is_loopback
from mlmodelscope.errors import RegistryError, SetupError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.entries import Entry, Query, normalize_name
from mlmodelscope.progress import SILENT, Advance, Reporter
from mlmodelscope.registry import messages
from mlmodelscope.registry.blobs import CHUNK_BYTES, Blobs, read_chunks
from mlmodelscope.registry.copies import copies_folder
from mlmodelscope.registry.records import Outcome, Record, Submission
from mlmodelscope.settings import Settings
from mlmodelscope.whole_files import write_whole

TOKEN_SETTING = "MLMODELSCOPE_REGISTRY_TOKEN"

_READ_TIMEOUTS = (10, 60)
_WRITE_TIMEOUTS = (10, 600)
_PASSING_STATUSES = (429, 502, 503, 504)
_RETRY = Retry(
    3,
    connect=1,
    read=1,
    other=0,
    allowed_methods=("GET",),
    status_forcelist=_PASSING_STATUSES,
    backoff_factor=0.25,
    raise_on_status=False,
    respect_retry_after_header=False,
)

Reply = TypeVar("Reply", bound=messages.Message)


class Client:
    """Keeps its last answer to each look-up by name, and every file, for use offline."""

    kind: Literal["registry", "remote"] = "remote"

    def __init__(self, url: str, settings: Settings, reporter: Reporter = SILENT) -> None:
        self._url = url.rstrip("/")
        self._place = urls.public_url(self._url)
        if not (host := _host_of(url)):
            raise SetupError(
                "a registry's URL starts with http:// or https://", code="BAD_SETTING", place=self._place
            )
        self._copies = copies_folder(self._url, settings)
        self.blobs = Blobs(self._copies)
        self._offline = settings.offline
        self._told_offline = False
        self._reporter = reporter
        self._token = settings.registry_token
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
        # A proxy cannot reach this machine's loopback, and would only learn the token.
        self._proxies = {"no_proxy": host} if is_loopback(host) else {}
        if self._token:
            check_token(self._token, TOKEN_SETTING)
            self._session.auth = self._sign

    def close(self) -> None:
        self._session.close()

    def entries(self, query: Query) -> Iterator[Entry]:
        filters = {
            "kind": query.kind,
            "name": normalize_name(query.name),
            "framework": query.framework,
            "task": query.task,
            "text": query.text,
            "hidden": query.hidden,
            "limit": messages.MAX_PAGE_SIZE,
        }
        after: int | None = 0
        while after is not None:
            given = {key: value for key, value in {**filters, "after": after}.items() if value}
            path = f"/v1/manifests?{urlencode(given, errors='replace')}"
            page = self._look_up(path, messages.Page, keep=bool(query.name))
            yield from (Entry(**vars(item), origin=self.kind) for item in page.items)
            if page.next is not None and page.next <= after:
                raise self._not_a_registry()
            after = page.next

    def record(self, sha256: str) -> Record:
        path = f"/v1/manifests/{sha256}"
        with suppress(OSError, RegistryError):
            kept = self._parse(self._copy_of(path).read_bytes(), messages.StoredManifest).to_record()
            # The hash vouches for the text alone, so only a manifest without files needs no asking.
            if not kept.files and hashlib.sha256(kept.text).hexdigest() == sha256:
                return kept
        record = self._look_up(path, messages.StoredManifest, keep=True).to_record()
        if hashlib.sha256(record.text).hexdigest() != sha256:
            raise RegistryError(
                f"the manifest {sha256} arrived with other text", code="CHECKSUM_MISMATCH", place=self._place
            )
        return record

    def blob(self, sha256: str) -> Path:
        path = self.blobs.path(sha256)
        if not path.is_file():
            with self._call("GET", f"/v1/blobs/{sha256}", stream=True) as response:
                length = response.headers.get("Content-Length", "")
                total = int(length) if length.isdecimal() else None
                with (
                    self._reporter.task("Downloading from the registry", total, "B") as advance,
                    self.blobs.writer(sha256) as write,
                ):
                    for chunk in response.iter_content(CHUNK_BYTES):
                        write(chunk)
                        advance(len(chunk))
        return path

    def add(self, submissions: Sequence[Submission], sources: Mapping[str, Path]) -> list[Outcome]:
        sizes = {sha256: source.stat().st_size for sha256, source in sources.items()}
        # Asked even without files, so that a wrong token is refused before anything large is sent.
        missing = self._post("/v1/blobs/missing", {"sizes": sizes}, messages.Missing).missing
        wanted = [sha256 for sha256 in missing if sha256 in sources]
        with self._reporter.task("Uploading files", sum(sizes[sha256] for sha256 in wanted), "B") as advance:
            for sha256 in wanted:
                with self._call("PUT", f"/v1/blobs/{sha256}", data=_counted(sources[sha256], advance)):
                    pass
        manifests = [
            {
                "text": base64.b64encode(submission.record.text).decode(),
                "files": dict(submission.record.files),
                "label": submission.place.encode(errors="replace").decode(),
            }
            for submission in submissions
        ]
        with self._reporter.task("Publishing"):
            outcomes = self._post("/v1/manifests", {"manifests": manifests}, messages.Outcomes).outcomes
        if len(outcomes) != len(submissions):
            raise self._not_a_registry()
        return outcomes

    def remove(self, sha256: str) -> None:
        with self._call("DELETE", f"/v1/manifests/{sha256}"):
            pass

    def _copy_of(self, path: str) -> Path:
        return self._copies / "answers" / hashlib.sha256(path.encode()).hexdigest()

    def _look_up(self, path: str, form: type[Reply], *, keep: bool) -> Reply:
        copy = self._copy_of(path)
        if self._offline and copy.is_file():
            if not self._told_offline:
                self._reporter.note(f"offline: using the last answers of {self._place}")
                self._told_offline = True
            return self._parse(copy.read_bytes(), form)
        with self._call("GET", path) as response:
            reply = self._parse(response.content, form)
        if keep:
            # The answer is good even where it cannot be kept, as in a read-only home.
            with suppress(OSError):
                self.blobs.make_root()
                copy.parent.mkdir(exist_ok=True)
                write_whole(copy, response.content)
        return reply

    def _post(self, path: str, body: object, form: type[Reply]) -> Reply:
        with self._call("POST", path, json=body) as response:
            return self._parse(response.content, form)

    @contextmanager
    def _call(self, method: str, path: str, **options: Any) -> Iterator[requests.Response]:
        if self._offline:
            raise RegistryError(
                "this needs the registry, and the network is switched off",
                code="OFFLINE",
                place=self._place,
                hint="Run it once without --offline.",
            )
        timeouts = _READ_TIMEOUTS if method == "GET" else _WRITE_TIMEOUTS
        try:
            with self._session.request(
                method,
                self._url + path,
                timeout=timeouts,
                allow_redirects=False,
                proxies=self._proxies,
                **options,
            ) as response:
                if response.status_code >= 300:
                    raise self._refusal(response)
                yield response
        except requests.RequestException as error:
            raise self._unreachable(_root_cause(error)) from None

    def _unreachable(self, cause: str) -> RegistryError:
        return RegistryError(
            f"the registry cannot be reached: {cause}",
            code="REGISTRY_UNREACHABLE",
            place=self._place,
            hint="Check the URL. With --offline, this machine uses the last answers that it got.",
        )

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _parse(self, body: bytes, form: type[Reply]) -> Reply:
        try:
            return form.model_validate_json(body)
        except ValidationError:
            raise self._not_a_registry() from None

    def _refusal(self, response: requests.Response) -> RegistryError:
        try:
            fault = messages.Failure.model_validate_json(response.content).error
        except ValidationError:
            if response.status_code in _PASSING_STATUSES:
                return self._unreachable(f"a proxy answered HTTP {response.status_code}")
            if response.status_code == 413:
                hint = "Raise its limit, which in nginx is client_max_body_size."
                cause = "a proxy before the registry refused the request as too large"
                return RegistryError(cause, code="TOO_LARGE", place=self._place, hint=hint)
            moved = response.headers.get("Location")
            detail = f", pointing to {urls.public_url(moved)}" if moved else ""
            return self._not_a_registry(f"HTTP {response.status_code}{detail}")
        return RegistryError(fault.message, code=fault.code)

    def _not_a_registry(self, answer: str = "something else") -> RegistryError:
        return RegistryError(
            f"expected a registry's reply, but got {answer}",
            place=self._place,
            hint="Give the URL that `modelscope registry serve` printed.",
        )


def _host_of(url: str) -> str | None:
    with suppress(ValueError):
        if url.lower().startswith(("http://", "https://")):
            return urlsplit(url).hostname
    return None


def _counted(path: Path, advance: Advance) -> Iterator[bytes]:
    for chunk in read_chunks(path):
        yield chunk
        advance(len(chunk))


def _root_cause(error: BaseException) -> str:
    while error.__context__:
        error = error.__context__
    return (
        str(error)
        if isinstance(error, OSError) and not isinstance(error, requests.RequestException)
        else type(error).__name__
    )

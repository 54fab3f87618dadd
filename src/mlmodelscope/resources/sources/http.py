"""Files over HTTP and HTTPS."""

import re
import string
import time
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, unquote, urljoin, urlsplit
from urllib.request import Request

from urllib3 import BaseHTTPResponse

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import last_segment, public_url
from mlmodelscope.resources.content import Content, key_of
from mlmodelscope.resources.download import download
from mlmodelscope.resources.job import Job, Offer
from mlmodelscope.resources.remote import BadRanges, Reply, Transient, parse_span, range_header, with_retries
from mlmodelscope.resources.run import Run
from mlmodelscope.resources.sources.http_hosts import Origin, failures, host_of

if TYPE_CHECKING:
    from http.cookiejar import CookieJar

_MAX_REDIRECTS = 10
_MAX_DRAINED_SIZE = 16 * 1024
_HEADERS = {"User-Agent": "mlmodelscope", "Accept": "*/*", "Accept-Encoding": "identity"}
_PASSING_STATUSES = {408, 425, 429, *range(500, 600)} - {501, 505}
_CODES = {401: "ACCESS_DENIED", 403: "ACCESS_DENIED", 404: "NOT_FOUND", 410: "NOT_FOUND"}


def fetch(job: Job) -> Content:
    remote = HttpFile(job.url, job.run)
    is_known = job.last and job.last.validators.get("")
    validator = with_retries(remote.validator, remote.url, job.run) if is_known else ""
    return job.gather({"": Offer(validator, partial(download, remote, job))})


def check(url: str, run: Run, *, is_mirrored: bool) -> None:
    remote = HttpFile(url, run)
    headers = with_retries(remote.describe, remote.url, run).headers
    if headers.get("Content-Type", "").startswith("text/html") and not re.search(r"\.html?$", remote.url):
        raise FetchError("this is a web page, not a model's file", code="WEB_PAGE", place=remote.url)


@dataclass(frozen=True)
class Response:
    raw: BaseHTTPResponse
    url: str
    redirects: tuple[Mapping[str, str], ...]
    """The headers of each reply that led here."""

    @property
    def headers(self) -> Mapping[str, str]:
        return self.raw.headers

    def close(self) -> None:
        # A connection can be used again only once its reply has been read.
        if self.raw.length_remaining == 0:
            self.raw.drain_conn()
        self.raw.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class HttpFile:
    max_connections = 32

    def __init__(self, url: str, run: Run, token: str | None = None) -> None:
        self.url = public_url(url)
        self._run = run
        with failures(self.url, run):
            self._address, login = _without_login(url)
            self._origin = Origin.of(url)
        self._authorization = login or (f"Bearer {token}" if token else "")
        self._redirected_to = ""
        self._cookies: CookieJar | None = None

    def open(self, span: range | None) -> Reply:
        response = self._get(range_header(span))
        try:
            return self._reply(response, span)
        except BaseException:
            response.close()
            raise

    def validator(self) -> str:
        return _validator(self.describe())

    def describe(self) -> Response:
        """The file's headers. A URL that is signed for GET refuses HEAD, and some servers lack it."""
        response = self._ask("HEAD", self._address)
        if response.raw.status != 200 or _size(response) is None:
            response.close()
            response = self._ask("GET", self._address, range_header(range(1)))
        with response:
            if response.raw.status != 416:
                self._require_success(response)
        return response

    def read(self) -> tuple[bytes, Response]:
        with self._ask("GET", self._address) as response:
            self._require_success(response)
            with failures(self.url, self._run):
                return response.raw.read(decode_content=True), response

    def _ask(self, method: str, address: str, headers: Mapping[str, str] = {}) -> Response:
        """Follows redirects here, so that credentials go to their own origin and no other."""
        redirects: list[Mapping[str, str]] = []
        with failures(self.url, self._run):
            while len(redirects) <= _MAX_REDIRECTS:
                self._run.check()
                reply = self._send(method, address, headers)
                response = Response(reply, address, tuple(redirects))
                if not (location := reply.get_redirect_location()):
                    return response
                with response:
                    if reply.length_remaining is not None and reply.length_remaining <= _MAX_DRAINED_SIZE:
                        reply.drain_conn()
                redirects.append(reply.headers)
                if "Set-Cookie" in reply.headers:
                    self._keep_cookies(reply, address)
                # Headers are read as Latin-1, so this restores the bytes that the server sent.
                address = urljoin(address, quote(location, string.punctuation, "latin-1"))
        raise FetchError("the server redirects without end", code="BAD_REPLY", place=self.url)

    def _send(self, method: str, address: str, given: Mapping[str, str]) -> BaseHTTPResponse:
        address, authorization = _without_login(address)
        host, origin, headers = host_of(address, self._run), Origin.of(address), {**_HEADERS, **given}
        if origin == self._origin and self._authorization:
            authorization = self._authorization
        elif host.login and not authorization and origin.scheme in ("https", self._origin.scheme):
            authorization = _basic(*host.login)
        if authorization:
            headers["Authorization"] = authorization
        if self._cookies:
            self._cookies.add_cookie_header(request := Request(address))
            headers |= request.unredirected_hdrs
        return host.connections.urlopen(
            method,
            address,
            headers=headers,
            redirect=False,
            retries=False,
            timeout=self._run.settings.stall_seconds,
            preload_content=False,
            decode_content=False,
        )

    def _keep_cookies(self, reply: Any, address: str) -> None:
        from http.cookiejar import CookieJar

        self._cookies = self._cookies or CookieJar()
        self._cookies.extract_cookies(reply, Request(_without_login(address)[0]))

    def _require_success(self, response: Response) -> None:
        status = response.raw.status
        if status in (200, 206):
            return
        cause = f"the server answered HTTP {status}"
        if status in _PASSING_STATUSES:
            raise Transient(cause, retry_after=_retry_after(response.headers))
        raise FetchError(cause, code=_CODES.get(status, "BAD_REPLY"), place=self.url)

    def _get(self, headers: Mapping[str, str]) -> Response:
        """Later pieces go straight to where the first was sent, until that address expires."""
        if self._redirected_to:
            response = self._ask("GET", self._redirected_to, headers)
            if response.raw.status not in (400, *_CODES):
                return response
            response.close()
        response = self._ask("GET", self._address, headers)
        self._redirected_to = response.url if response.redirects else ""
        return response

    def _reply(self, response: Response, asked: range | None) -> Reply:
        raw, headers = response.raw, response.headers
        if asked and raw.status in (400, 416, 501):
            raise BadRanges
        self._require_success(response)
        # Some servers call a .gz file's own compression an encoding; its checksum is of those bytes.
        is_encoded = headers.get("Content-Encoding", "identity") != "identity" and not last_segment(
            self.url
        ).endswith("gz")
        length, size, span = raw.length_remaining, _size(response), None
        if raw.status == 206:
            span, size = parse_span(headers.get("Content-Range", "")) or (None, None)
            if not (asked and span) or is_encoded or length not in (None, len(span)):
                raise BadRanges
        elif asked and (length == len(asked) or size != length):
            # It looks like the range alone, passed off as the whole file.
            raise BadRanges

        def read(count: int) -> bytes:
            with failures(self.url, self._run):
                return raw.read(count, decode_content=is_encoded)

        return Reply(
            read,
            response.close,
            None if is_encoded else size,
            span,
            _validator(response),
            is_settled=_is_settled(headers),
            shows_cuts=bool(length is not None or span or raw.chunked),
        )


def _without_login(url: str) -> tuple[str, str]:
    """The address to ask for, and the `Authorization` header that its user name and password make."""
    parts = urlsplit(url)
    if parts.username is None:
        return url.partition("#")[0], ""
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
    return address, _basic(unquote(parts.username), unquote(parts.password or ""))


def _basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def _size(response: Response) -> int | None:
    stated = response.headers.get("Content-Range", "").rpartition("/")[2]
    stated = stated or response.headers.get("Content-Length", "")
    return int(stated) if re.fullmatch(r"[0-9]{1,18}", stated) else None


def _validator(response: Response) -> str:
    version = response.headers.get("ETag") or response.headers.get("Last-Modified")
    # The path counts because a `latest` link may move to another file of the same size and time.
    return f"{version} {_size(response)} {key_of(urlsplit(response.url).path)}" if version else ""


def _is_settled(headers: Mapping[str, str]) -> bool:
    """`Last-Modified` counts whole seconds, and so does nginx's ETag, which is made from it."""
    modified, etag = _seconds(headers.get("Last-Modified", "")), headers.get("ETag")
    if modified is None or (etag and f"{modified:x}" not in etag):
        return True
    return modified != (_seconds(headers.get("Date", "")) or int(time.time()))


def _retry_after(headers: Mapping[str, str]) -> float:
    """The Hub has no `Retry-After`: its `RateLimit` says that no requests remain, and for how long."""
    if limit := re.search(r"\br=0; *t=([0-9]{1,9})", headers.get("RateLimit", "")):
        return float(limit[1])
    value = headers.get("Retry-After", "")
    return float(value) if value.isdecimal() else max(0, (_seconds(value) or 0) - time.time())


def _seconds(date: str) -> int | None:
    parsed = parsedate_tz(date)
    return mktime_tz(parsed) if parsed and 1970 <= parsed[0] <= 9999 else None

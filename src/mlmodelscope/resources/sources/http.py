"""Files over HTTP and HTTPS."""

import re
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3.exceptions
from requests.adapters import HTTPAdapter
from requests.cookies import RequestsCookieJar
from requests.utils import get_netrc_auth

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import last_segment, public_url
from mlmodelscope.resources.content import Content, key_of
from mlmodelscope.resources.download import download
from mlmodelscope.resources.job import Job, Offer
from mlmodelscope.resources.remote import BadRanges, Reply, Transient, parse_span, range_header, with_retries
from mlmodelscope.resources.run import MAX_CONNECTIONS, Run

_MAX_REDIRECTS = 10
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


class HttpFile:
    max_connections = 32

    def __init__(self, url: str, run: Run, token: str | None = None) -> None:
        self.url = public_url(url)
        self._run = run
        self._client = run.shared(_Client, partial(_Client, run))
        with self._failures():
            parts = urlsplit(url)
            self._origin = _origin(url)
        self._address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._authorization = f"Bearer {token}" if token else ""
        if parts.username is not None:
            self._authorization = _basic(unquote(parts.username), unquote(parts.password or ""))
        self._redirected_to = ""
        self._cookies = RequestsCookieJar()

    def open(self, span: range | None) -> Reply:
        response = self._get(range_header(span))
        try:
            return self._reply(response, span)
        except BaseException:
            response.close()
            raise

    def validator(self) -> str:
        return _validator(self.describe())

    def describe(self) -> requests.Response:
        """The file's headers. A URL that is signed for GET refuses HEAD, and some servers lack it."""
        response = self.ask("HEAD")
        if response.status_code != 200 or _size(response) is None:
            response.close()
            response = self.ask("GET", range_header(range(1)))
        with response:
            if response.status_code != 416:
                self.require_success(response)
            # Reading the empty body returns the connection to the pool.
            if response.request.method == "HEAD":
                response.raw.drain_conn()
        return response

    def ask(self, method: str, headers: Mapping[str, str] = {}, start_at: str = "") -> requests.Response:
        """Follows redirects here, so that credentials go to their own origin and no other."""
        address = start_at or self._address
        history: list[requests.Response] = []
        with self._failures():
            while len(history) <= _MAX_REDIRECTS:
                self._run.check()
                authorization = self._authorization if _origin(address) == self._origin else ""
                response = self._client.send(method, address, headers, authorization, self._cookies)
                if not response.is_redirect:
                    response.history = history
                    return response
                response.close()
                history.append(response)
                self._cookies.update(response.cookies)
                address = urljoin(address, self._client.session.get_redirect_target(response))
        raise FetchError("the server redirects without end", code="BAD_REPLY", place=self.url)

    def require_success(self, response: requests.Response) -> None:
        status = response.status_code
        if status in (200, 206):
            return
        cause = f"the server answered HTTP {status}"
        if status in _PASSING_STATUSES:
            raise Transient(cause, retry_after=_retry_after(response.headers.get("Retry-After", "")))
        raise FetchError(cause, code=_CODES.get(status, "BAD_REPLY"), place=self.url)

    def _get(self, headers: Mapping[str, str]) -> requests.Response:
        """Later pieces go straight to where the first was sent, until that address expires."""
        if self._redirected_to:
            response = self.ask("GET", headers, self._redirected_to)
            if response.status_code not in (400, *_CODES):
                return response
            response.close()
        response = self.ask("GET", headers)
        self._redirected_to = response.url if response.history else ""
        return response

    def _reply(self, response: requests.Response, asked: range | None) -> Reply:
        headers, status = response.headers, response.status_code
        if asked and status in (400, 416, 501):
            raise BadRanges
        self.require_success(response)
        # Some servers call a .gz file's own compression an encoding; its checksum is of those bytes.
        is_encoded = headers.get("Content-Encoding", "identity") != "identity" and not last_segment(
            self.url
        ).endswith("gz")
        length, size, span = response.raw.length_remaining, _size(response), None
        if status == 206:
            span, size = parse_span(headers.get("Content-Range", "")) or (None, None)
            if not (asked and span) or is_encoded or length not in (None, len(span)):
                raise BadRanges
        elif asked and (length == len(asked) or size != length):
            # It looks like the range alone, passed off as the whole file.
            raise BadRanges

        def read(count: int) -> bytes:
            with self._failures():
                return response.raw.read(count, decode_content=is_encoded)

        size = None if is_encoded else size
        return Reply(read, response.close, size, span, _validator(response), _is_settled(headers))

    @contextmanager
    def _failures(self) -> Iterator[None]:
        """The libraries' own messages are never shown, since they quote URLs with their signatures."""
        try:
            yield
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise Transient("the TLS handshake failed", unreachable=True) from None
            raise FetchError(
                "the server's certificate could not be verified",
                code="BAD_CERTIFICATE",
                place=self.url,
                hint="If your company signs its own certificates, set REQUESTS_CA_BUNDLE.",
            ) from None
        except (requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError):
            raise Transient(f"the server sent nothing for {self._run.settings.stall_seconds:g} s") from None
        except requests.ConnectionError as error:
            if isinstance(error.args[0], urllib3.exceptions.ProtocolError):
                raise Transient("the connection was cut") from None
            reason = re.search(r"\[Errno -?\d+\] ([\w ]+)|(timed out)", str(error))
            peer = "proxy" if isinstance(error, requests.exceptions.ProxyError) else "server"
            cause = f"could not connect to the {peer}" + (f": {reason[1] or reason[2]}" if reason else "")
            raise Transient(cause, unreachable=True) from None
        except ValueError:
            cause = "this URL, or one that it redirects to, is not a valid HTTP address"
            raise FetchError(cause, code="BAD_URL", place=self.url) from None
        except urllib3.exceptions.HTTPError:
            raise Transient("the connection was cut") from None


class _Client:
    """A pool of connections. The environment's proxies, certificates and .netrc are read once a host."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.session = run.cleanup.enter_context(requests.Session())
        self._adapter = HTTPAdapter(pool_maxsize=2 * MAX_CONNECTIONS)
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, self._adapter)

    def send(
        self,
        method: str,
        address: str,
        headers: Mapping[str, str],
        authorization: str,
        cookies: RequestsCookieJar,
    ) -> requests.Response:
        origin = _origin(address)
        options: Any
        options, login = self._run.shared(
            (_Client, origin),
            lambda: (
                self.session.merge_environment_settings(address, {}, True, None, None),
                get_netrc_auth(address),
            ),
        )
        headers = {"User-Agent": "mlmodelscope", "Accept": "*/*", "Accept-Encoding": "identity", **headers}
        if authorization or login:
            headers["Authorization"] = authorization or _basic(*login or ())
        request = requests.Request(method, address, headers, cookies=cookies).prepare()
        return self._adapter.send(request, timeout=self._run.settings.stall_seconds, **options)


def _origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    # Parsers disagree on where a host with a backslash ends.
    if parts.scheme not in ("http", "https") or not parts.hostname or "\\" in parts.netloc:
        raise ValueError("not an HTTP address")
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def _size(response: requests.Response) -> int | None:
    stated = response.headers.get("Content-Range", "").rpartition("/")[2]
    stated = stated or response.headers.get("Content-Length", "")
    return int(stated) if re.fullmatch(r"[0-9]{1,18}", stated) else None


def _validator(response: requests.Response) -> str:
    version = response.headers.get("ETag") or response.headers.get("Last-Modified")
    # The path counts because a `latest` link may move to another file of the same size and time.
    return f"{version} {_size(response)} {key_of(urlsplit(response.url).path)}" if version else ""


def _is_settled(headers: Mapping[str, str]) -> bool:
    """`Last-Modified` counts whole seconds, and so does nginx's ETag, which is made from it."""
    modified, etag = _seconds(headers.get("Last-Modified", "")), headers.get("ETag")
    if modified is None or (etag and f"{modified:x}" not in etag):
        return True
    return modified != (_seconds(headers.get("Date", "")) or int(time.time()))


def _retry_after(value: str) -> float:
    return float(value) if value.isdecimal() else max(0, (_seconds(value) or 0) - time.time())


def _seconds(date: str) -> int | None:
    parsed = parsedate_tz(date)
    return mktime_tz(parsed) if parsed and 1970 <= parsed[0] <= 9999 else None

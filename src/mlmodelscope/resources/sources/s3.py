"""Objects and prefixes in S3, or in any store that speaks its protocol."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import parse_qsl, unquote, urlsplit

import botocore.exceptions
import botocore.session
import urllib3.exceptions
from botocore import UNSIGNED
from botocore.config import Config
from botocore.loaders import Loader

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import bad_url, public_url
from mlmodelscope.resources.content import Content
from mlmodelscope.resources.download import download
from mlmodelscope.resources.job import Job, Offer
from mlmodelscope.resources.remote import BadRanges, Reply, Transient, parse_span, range_header, with_retries
from mlmodelscope.resources.run import MAX_CONNECTIONS, Run

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

T = TypeVar("T")

_AWS_HOST = re.compile(
    r"(?:(?P<bucket>.+)\.)?s3(?:[.-](?:dualstack\.)?(?P<region>[a-z]{2}(?:-[a-z]+)+-\d))?\.amazonaws\.com(?:\.cn)?"
)
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
_KEY_OPTIONS = ("aws_access_key_id", "aws_access_key_secret", "aws_access_token")


@dataclass(frozen=True)
class _Store:
    bucket: str
    endpoint: str | None
    """Named by the URL, and not Amazon's."""
    names_amazon: bool
    region: str | None
    keys: tuple[str | None, ...] = field(repr=False)


def fetch(job: Job) -> Content:
    objects = _find(job.url, job.run, job.is_mirrored)
    return job.gather(
        {path: Offer(validator, partial(download, remote, job)) for path, (remote, validator) in objects}
    )


def check(url: str, run: Run, *, is_mirrored: bool) -> None:
    next(_find(url, run, is_mirrored))


def _find(url: str, run: Run, is_mirrored: bool) -> Iterator[tuple[str, tuple["_Object", str]]]:
    """The exact key, or else every key under `key/`: never a neighbour that merely starts the same."""
    store, key, version = _parse(url)
    bucket = run.shared((store, is_mirrored), lambda: _Bucket(store, url, run, is_mirrored))
    shown = public_url(url)
    refusal = FetchError("there is no such key or prefix", code="NOT_FOUND", place=shown)
    if key and not key.endswith("/"):
        remote = _Object(bucket, key, version, shown)
        try:
            validator = with_retries(remote.validator, shown, run)
        except FetchError as error:
            if error.code == "ACCESS_DENIED":
                refusal = error
            elif error.code != "NOT_FOUND":
                raise
        else:
            yield "", (remote, validator)
            return
    if version:
        # A folder has no versions, and its latest files are not what was asked for.
        refusal.hint = refusal.hint or "`version` is that of one object."
        raise refusal
    prefix = key.rstrip("/") + "/" if key else ""
    is_empty = True
    for entry in bucket.entries(prefix, shown):
        if not entry["Key"].endswith(("/", "_$folder$")):
            is_empty = False
            path = entry["Key"].removeprefix(prefix)
            remote = _Object(bucket, entry["Key"], "", f"{shown.partition('?')[0].rstrip('/')}/{path}")
            yield path, (remote, _validator(entry, entry["Size"]))
    if is_empty:
        raise refusal


def _parse(url: str) -> tuple[_Store, str, str]:
    address, _, query = re.sub(r"^s3::", "", url, flags=re.I).partition("?")
    options = dict(parse_qsl(query.replace("+", "%2B")))
    endpoint, amazon, region = None, None, options.get("region")
    if address[:5].lower() == "s3://":
        path = address[5:]
    else:
        try:
            parts = urlsplit(address if "://" in address else f"https://{address}")
        except ValueError:
            raise bad_url(url, "this is not the address of an S3 store") from None
        path = unquote(parts.path).removeprefix("/")
        if amazon := _AWS_HOST.fullmatch(parts.netloc):
            path = f"{amazon['bucket']}/{path}" if amazon["bucket"] else path
            region = region or amazon["region"]
        else:
            endpoint = f"{parts.scheme}://{parts.netloc}"
    bucket, _, key = path.partition("/")
    if not re.fullmatch(r"[\w.-]{1,255}", bucket) or re.search(r"[@\\]", endpoint or ""):
        raise bad_url(url, "an S3 URL is written s3://BUCKET/KEY or s3::https://HOST/BUCKET/KEY")
    store = _Store(bucket, endpoint, bool(amazon), region, tuple(map(options.get, _KEY_OPTIONS)))
    return store, key, options.get("version") or options.get("versionId", "")


class _QuickLoader(Loader):
    def list_available_services(self, type_name: str) -> list[str]:
        """The library's own looks into the folder of each of Amazon's 400 services, twice."""
        return os.listdir(self.BUILTIN_DATA_PATH)  # noqa: PTH208 - only the names are wanted


class _Bucket:
    def __init__(self, store: _Store, url: str, run: Run, is_mirrored: bool) -> None:
        self.name = store.bucket
        self._store = store
        self._run = run
        self._hint = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, for this bucket."
        with self.failures(public_url(url)):
            # boto3 would only add its transfer manager, which is slow to import.
            self._session = botocore.session.get_session()
            self._session.register_component("data_loader", _QuickLoader())
            key, secret, token = store.keys
            if key:
                self._session.set_credentials(key, secret or "", token)
            if not (key or is_mirrored or self._is_users_own_store()):
                self._hint = (
                    "Your AWS credentials go only to your own endpoint. Set AWS_ENDPOINT_URL to this one."
                )
                self._is_signed = False
            else:
                self._is_signed = self._session.get_credentials() is not None
            self._client = self._connect(self._is_signed)

    def _is_users_own_store(self) -> bool:
        """A manifest may name any host, and a signed request shows it the key's ID and session token."""
        store = self._store
        if not (store.endpoint or store.names_amazon) or urlsplit(store.endpoint or "").hostname in _LOOPBACK:
            return True
        with closing(self._session.create_client("s3", config=Config(signature_version=UNSIGNED))) as usual:
            own = usual.meta.endpoint_url.rstrip("/")
        return (
            bool(_AWS_HOST.fullmatch(urlsplit(own).netloc)) if store.names_amazon else own == store.endpoint
        )

    def _connect(self, is_signed: bool) -> "S3Client":
        config = Config(
            max_pool_connections=2 * MAX_CONNECTIONS,
            connect_timeout=self._run.settings.stall_seconds,
            read_timeout=self._run.settings.stall_seconds,
            retries={"total_max_attempts": 1},
            signature_version=None if is_signed else UNSIGNED,
            ignore_configured_endpoint_urls=self._store.names_amazon or None,  # type: ignore[call-arg]
        )
        client: Any = self._session.create_client(
            "s3", self._store.region, endpoint_url=self._store.endpoint, config=config
        )
        self._run.cleanup.callback(client.close)
        return cast("S3Client", client)

    def call(self, operation: Callable[["S3Client"], T], shown: str) -> T:
        """A public bucket refuses keys that are stale or another store's, so it is asked without them too."""
        self._run.check()
        try:
            with self.failures(shown):
                return operation(self._client)
        except FetchError as refusal:
            if refusal.code != "ACCESS_DENIED" or not self._is_signed:
                raise
            anonymous = self._run.shared((self, UNSIGNED), partial(self._connect, False))
            try:
                with self.failures(shown):
                    return operation(anonymous)
            except FetchError:
                raise refusal from None

    def entries(self, prefix: str, shown: str) -> Iterator[Any]:
        arguments: dict[str, Any] = {"Bucket": self.name, "Prefix": prefix}
        list_page = partial(self.call, lambda client: client.list_objects_v2(**arguments), shown)
        while True:
            page: Any = with_retries(list_page, shown, self._run)
            yield from page.get("Contents", ())
            if not page.get("IsTruncated"):
                return
            if "NextContinuationToken" not in page:
                raise FetchError("the store cut its listing short", code="BAD_REPLY", place=shown)
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    @contextmanager
    def failures(self, shown: str) -> Iterator[None]:
        try:
            yield
        except botocore.exceptions.ClientError as error:
            raise self._refusal(error.response, shown) from None
        except (botocore.exceptions.ReadTimeoutError, urllib3.exceptions.ReadTimeoutError):
            raise Transient(f"the store sent nothing for {self._run.settings.stall_seconds:g} s") from None
        except botocore.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise Transient("the TLS connection failed", unreachable=True) from None
            cause = "the store's certificate could not be verified"
            raise FetchError(cause, code="BAD_CERTIFICATE", place=shown, hint="See AWS_CA_BUNDLE.") from None
        except botocore.exceptions.ConnectionError:
            raise Transient("could not connect to the store", unreachable=True) from None
        except (
            botocore.exceptions.HTTPClientError,
            botocore.exceptions.IncompleteReadError,
            botocore.exceptions.FlexibleChecksumError,
            urllib3.exceptions.HTTPError,
        ):
            raise Transient("the connection was cut") from None
        except (botocore.exceptions.BotoCoreError, ValueError) as error:
            raise FetchError(str(error), code="S3_FAILED", place=shown) from None

    def _refusal(self, response: Any, shown: str) -> Exception:
        status, name = (
            response["ResponseMetadata"].get("HTTPStatusCode", 0),
            response["Error"].get("Code", ""),
        )
        cause = f"the store answered HTTP {status}" + ("" if name.isdecimal() else f" ({name})")
        if status == 416:
            return BadRanges()
        if status in (408, 429) or status >= 500:
            return Transient(cause)
        if status == 404:
            return FetchError(cause, code="NOT_FOUND", place=shown)
        if status in (400, 401, 403):
            cause += "" if self._is_signed else " to a request without credentials"
            return FetchError(cause, code="ACCESS_DENIED", place=shown, hint=self._hint)
        return FetchError(cause, code="BAD_REPLY", place=shown)


class _Object:
    max_connections = MAX_CONNECTIONS

    def __init__(self, bucket: _Bucket, key: str, version: str, shown: str) -> None:
        self.url = shown
        self._bucket = bucket
        self._arguments: dict[str, Any] = {"Bucket": bucket.name, "Key": key}
        if version:
            self._arguments["VersionId"] = version

    def validator(self) -> str:
        head = self._bucket.call(lambda client: client.head_object(**self._arguments), self.url)
        return _validator(head, head.get("ContentLength"))

    def open(self, span: range | None) -> Reply:
        arguments: dict[str, Any] = self._arguments | range_header(span)
        answer = self._bucket.call(lambda client: client.get_object(**arguments), self.url)
        body = answer["Body"]

        def read(count: int) -> bytes:
            with self._bucket.failures(self.url):
                return body.read(count)

        sent, size = parse_span(answer.get("ContentRange", "")) or (None, answer.get("ContentLength"))
        return Reply(read, body.close, size, sent, _validator(answer, size))


def _validator(description: Any, size: int | None) -> str:
    etag = description.get("ETag", "").strip('"')
    return etag and f"{etag} {size}"

"""Files and folders on the Hugging Face Hub, or on the hub that HF_ENDPOINT names."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from huggingface_hub import constants, get_token

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import is_commit, parse_hub_url, public_url
from mlmodelscope.resources.content import Content
from mlmodelscope.resources.download import download
from mlmodelscope.resources.job import Job, Offer
from mlmodelscope.resources.mirrors import rewrite
from mlmodelscope.resources.remote import with_retries
from mlmodelscope.resources.run import Run
from mlmodelscope.resources.sources.http import HttpFile


def fetch(job: Job) -> Content:
    repository = _Repository(job.url, job.run)
    with repository.failures():
        commit = job.commit or repository.commit()
        offers = {}
        for path, (remote, object_id) in repository.files(commit).items():
            sha256 = object_id if re.fullmatch(r"[0-9a-f]{64}", object_id) else ""
            offers[path] = Offer(object_id, partial(download, remote, job, is_checked=bool(sha256)), sha256)
        return job.gather(offers, commit)


def check(url: str, run: Run, *, is_mirrored: bool) -> None:
    repository = _Repository(url, run)
    with repository.failures():
        repository.files(repository.commit())


class _Repository:
    def __init__(self, url: str, run: Run) -> None:
        self._url = url
        self._parts = parse_hub_url(url)
        self._run = run
        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        self._token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else run.shared(get_token, get_token)
        name = self._parts.repository
        self._api = f"{self._endpoint}/api/{name if name.count('/') == 2 else f'models/{name}'}"

    def commit(self) -> str:
        """Asked once a run, so that all the files of a model come from one commit."""
        if is_commit(self._parts.revision):
            return self._parts.revision
        url = f"{self._api}/revision/{quote(self._parts.revision, safe='')}"
        commit: str = self._run.shared(url, lambda: self._page(url)[0]["sha"])
        if not is_commit(commit):
            raise ValueError(commit)
        return commit

    def files(self, commit: str) -> dict[str, tuple[HttpFile, str]]:
        """Each file with its object ID, which for a large file is its SHA-256."""
        if self._parts.path:
            remote = self._file(commit, self._parts.path)
            try:
                return {"": (remote, self._object_id(remote))}
            except FetchError as error:
                if error.code != "NOT_FOUND":
                    raise
        files = {}
        for entry in self._tree(commit):
            if entry["type"] == "file":
                path = entry["path"].removeprefix(f"{self._parts.path}/")
                files[path] = self._file(commit, entry["path"]), (entry.get("lfs") or entry)["oid"]
        if not files:
            raise FetchError("there is no such file or folder", code="NOT_FOUND")
        return files

    def _object_id(self, remote: HttpFile) -> str:
        response = with_retries(remote.describe, remote.url, self._run)
        for headers in (*response.redirects, response.headers):
            if "X-Repo-Commit" in headers:
                return headers.get("X-Linked-Etag", headers.get("ETag", "")).strip('W/"')
        return ""

    def _file(self, commit: str, path: str) -> HttpFile:
        return self._remote(f"{self._endpoint}/{self._parts.repository}/resolve/{commit}/{quote(path)}")

    def _remote(self, url: str) -> HttpFile:
        url = rewrite(url, self._run.settings).url
        is_own = urlsplit(url)[:2] == urlsplit(self._endpoint)[:2]
        return HttpFile(url, self._run, self._token if is_own else None)

    def _tree(self, commit: str) -> Iterator[Any]:
        url = f"{self._api}/tree/{commit}/{quote(self._parts.path, safe='')}".rstrip("/") + "?recursive=true"
        while url:
            entries, url = self._page(url)
            yield from entries

    def _page(self, url: str) -> tuple[Any, str]:
        """A JSON reply, and the URL of the next page."""
        remote = self._remote(url)
        body, response = with_retries(remote.read, remote.url, self._run)
        link = re.search(r'<([^>]+)>; *rel="?next\b', response.headers.get("Link", ""))
        return json.loads(body), urljoin(url, link[1]) if link else ""

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except FetchError as error:
            if error.code in ("ACCESS_DENIED", "NOT_FOUND"):
                error.place = public_url(self._url)
                error.hint = (
                    "Check the name, the revision and the path. For a private or gated model, "
                    "set HF_TOKEN or run `hf auth login`."
                )
            raise
        except (ValueError, KeyError, TypeError):
            cause = f"{public_url(self._endpoint)} did not answer as a hub does"
            raise FetchError(cause, code="BAD_REPLY", place=public_url(self._url)) from None

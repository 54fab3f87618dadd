"""Gets what one URL holds into the cache: from the cache itself if it is pinned, and else from its source."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from mlmodelscope.digests import is_md5, tree_digest
from mlmodelscope.errors import FetchError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.resources import Resource
from mlmodelscope.resources import checks
from mlmodelscope.resources.cache import DISK_FULL_ERRORS, Cache
from mlmodelscope.resources.content import Content, key_of
from mlmodelscope.resources.job import Job
from mlmodelscope.resources.mirrors import Route, offline_error, rewrite
from mlmodelscope.resources.run import Run, Stopped

_RESUMABLE_CODES = {"SOURCE_UNAVAILABLE", "ACCESS_DENIED", "GIT_FAILED"}


def request_key(resource: Resource) -> tuple[str, str, bool]:
    """Resources with the same key come from one download."""
    url = resource.private_url or resource.url
    return url, resource.commit or urls.pinned_commit(url), resource.member is not None


class Request:
    def __init__(
        self, resources: Sequence[Resource], cache: Cache, run: Run, size_limit: int | None = None
    ) -> None:
        self._resources = resources
        self._cache = cache
        self._run = run
        self._size_limit = size_limit
        self._url, self._commit, self._is_archive = request_key(resources[0])
        self._checksums = sorted({checksum for resource in resources for checksum in resource.checksums})
        self._latest_key = key_of(self._url, self._is_archive)
        self._pin_key = key_of(self._url, self._is_archive, self._commit, self._checksums)
        # A local file is always looked at: if it no longer matches its checksum, the user must hear of it.
        kind = urls.source_kind(self._url)
        self._can_be_pinned = bool(self._commit or self._checksums) and kind != "local"
        self._names_its_blob = (
            kind == "http" and not self._is_archive and list(map(is_md5, self._checksums)) == [False]
        )
        """One file with one SHA-256, which no record need vouch for."""

    def pinned(self) -> Content | None:
        """What the cache holds, if nothing at the source could change the answer."""
        if not self._can_be_pinned:
            return None
        if self._names_its_blob:
            return Content({"": self._checksums[0]}) if self._cache.blobs.has(self._checksums[0]) else None
        for is_known, content in self._candidates():
            if (
                content.commit == (self._commit or content.commit)
                and self._fits(content)
                and self._pins(content)
            ):
                if not is_known:
                    self._cache.remember(self._pin_key, content)
                return content
        return None

    def obtain(self) -> Content:
        route = rewrite(self._url, self._run.settings)
        if self._run.settings.offline and route.needs_network:
            return self._last_copy()
        with self._cache.lock(self._latest_key) as lock:
            waiting_for = f"another process that is fetching {self._resources[0].url}"
            lock.acquire(waiting_for, self._run.reporter, sleep=self._run.sleep)
            return self.pinned() or self._fetch(route)

    def note_use(self) -> None:
        """Keeps `prune` from a file that belongs to no model's folder."""
        for key in (self._pin_key, self._latest_key):
            with suppress(FileNotFoundError):
                os.utime(self._cache.sources / key)

    def _candidates(self) -> Iterator[tuple[bool, Content]]:
        for key in (self._pin_key, self._latest_key):
            if content := self._cache.recall(key):
                yield key == self._pin_key, content
        # An MD5 can be forged, so only a SHA-256 finds what came from another URL.
        for sha256 in (checksum for checksum in self._checksums if not is_md5(checksum)):
            if content := self._cache.recall(key_of(sha256, self._is_archive)):
                yield False, replace(content, commit=self._commit)
            elif not self._is_archive:
                yield False, Content({"": sha256}, commit=self._commit)

    def _fits(self, content: Content) -> bool:
        if not self._cache.holds(content):
            return False
        try:
            checks.verify(self._resources, content, self._cache.blobs.path)
        except FetchError:
            return False
        return True

    def _pins(self, content: Content) -> bool:
        return (
            bool(self._commit)
            or all(resource.checksums for resource in self._resources)
            or checks.covers_everything(self._resources, content, self._cache.blobs.path)
        )

    def _last_copy(self) -> Content:
        last = self._cache.recall(self._latest_key)
        if not last or self._commit or not self._fits(last):
            is_damaged = last and not self._cache.holds(last)
            cause = "the cached copy is damaged or gone" if is_damaged else "it is not in the cache"
            raise offline_error(self._url, f"{cause}, and offline mode is on")
        shown = self._resources[0].url
        self._run.reporter.note(f"Offline: using the last copy of {shown}, which may have changed since.")
        return last

    def _fetch(self, route: Route) -> Content:
        last = remembered = self._cache.recall(self._latest_key)
        if last and self._checksums and self._cache.holds(last) and not self._fits(last):
            # A checksum that the last copy fails is better evidence of a change than any validator.
            last = None
        job = Job(
            route.url,
            self._run,
            self._cache,
            stage=self._cache.partial / self._latest_key,
            last=last,
            commit=self._commit,
            confined_to=None if route.is_mirrored else self._resources[0].confined_to,
            is_mirrored=route.is_mirrored,
            # An archive's checksum may be only one member's.
            is_checked=not self._is_archive and all(resource.checksums for resource in self._resources),
            wants_md5=any(map(is_md5, self._checksums)),
            size_limit=self._size_limit,
        )
        self._run.if_abandoned.add(job.keep_only_resumable)
        try:
            content = self._fetch_and_verify(route, job)
            job.publish(content)
        except BaseException as error:
            if _may_resume_after(error):
                job.keep_only_resumable()
            else:
                job.clear()
            raise
        finally:
            self._run.if_abandoned.discard(job.keep_only_resumable)
        job.clear()
        self._remember(content, remembered)
        return content

    def _fetch_and_verify(self, route: Route, job: Job) -> Content:
        content = route.source().fetch(job)
        try:
            return self._verified(content, route, job)
        except FetchError as error:
            if not (job.used_ranges and error.code in ("CHECKSUM_MISMATCH", "BAD_ARCHIVE")):
                raise
        self._run.reporter.note(
            f"{self._resources[0].url} failed its check; trying once more, in one stream."
        )
        job.clear()
        job.may_use_ranges, job.last = False, None
        return self._verified(route.source().fetch(job), route, job)

    def _verified(self, content: Content, route: Route, job: Job) -> Content:
        first = self._resources[0]
        if job.staged and not checks.covers_everything(self._resources, content, job.path_of):
            checks.refuse_stand_ins(content.files, first, job.path_of, from_web=route.needs_network)
        if self._is_archive:
            content = self._unpacked(content, job)
        checks.verify(self._resources, content, job.path_of)
        if self._is_archive and self._checksums and job.staged:
            is_whole = checks.covers_everything(self._resources, content, job.path_of)
            matched = "the archive itself" if is_whole else "the unpacked files"
            self._run.reporter.note(f"{first.url}: the checksum matches {matched}.")
        return content

    def _unpacked(self, content: Content, job: Job) -> Content:
        last = job.last
        if last and last.files == content.files and self._cache.holds(last):
            return replace(content, members=last.members, md5s=last.md5s | content.md5s)
        from mlmodelscope.resources.archives import unpack

        try:
            return unpack(content, job)
        except FetchError as error:
            # A download that was cut or spliced is the likeliest reason, and its digest shows it.
            for checksum in self._checksums[:1]:
                actual = checks.digests_of(content.files, content, checksum, job.path_of)
                if actual and actual != checksum:
                    error.cause += f" (the manifest's checksum is {checksum}, and the archive has {actual})"
            raise

    def _remember(self, content: Content, last: Content | None) -> None:
        if content != last:
            if not (self._commit and last):
                self._cache.remember(self._latest_key, content)
            if "" not in content.stored or content.members:
                self._cache.remember(key_of(tree_digest(content.files), self._is_archive), content)
        if self._can_be_pinned and not self._names_its_blob:
            self._cache.remember(self._pin_key, content)


def _may_resume_after(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno not in DISK_FULL_ERRORS
    if isinstance(error, FetchError):
        return error.code in _RESUMABLE_CODES
    return isinstance(error, KeyboardInterrupt | Stopped)

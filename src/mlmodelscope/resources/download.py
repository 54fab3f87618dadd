"""The one downloader behind HTTP, S3 and the Hub: in ranges where that is safe, and in one stream if not."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import last_segment
from mlmodelscope.progress import SILENT, Advance
from mlmodelscope.resources.blobs import boot_id
from mlmodelscope.resources.content import key_of
from mlmodelscope.resources.job import CHUNK_SIZE, Job, Written
from mlmodelscope.resources.part import PIECE_SIZE, Part, discard
from mlmodelscope.resources.pieces import Pieces
from mlmodelscope.resources.remote import BadRanges, Changed, Remote, Reply, Transient, with_retries

_SMALL_FILE_SIZE = 1024 * 1024
_CHANGES_BEFORE_ONE_STREAM = 2
_MAX_CHANGES = 4
_SETTLING_SECONDS = 1.05


def download(remote: Remote, job: Job, target: Path, *, is_checked: bool = False) -> Written:
    return _Download(remote, job, target, is_checked or job.is_checked).complete()


class _Download:
    def __init__(self, remote: Remote, job: Job, target: Path, is_checked: bool) -> None:
        self._remote = remote
        self._job = job
        self._target = target
        self._is_checked = is_checked
        self._in_ranges = job.may_use_ranges
        self._has_let_settle = False
        self._doubted_sha256 = ""
        self._sent_once: set[str] = set()

    def complete(self) -> Written:
        changes = 0
        while changes < _MAX_CHANGES:
            try:
                return with_retries(self._attempt, self._remote.url, self._job.run)
            except BadRanges:
                if not self._in_ranges:
                    raise self._job.error("the server sent only part of the file", "BAD_REPLY") from None
                self._in_ranges = False
            except Changed:
                changes += 1
                self._in_ranges &= changes < _CHANGES_BEFORE_ONE_STREAM
                self._job.run.reporter.note(f"{self._remote.url} changed at its source; starting again.")
            discard(self._target)
        raise self._job.error(
            "the file keeps changing while it is downloaded",
            "SOURCE_CHANGING",
            "Try again once it has been written.",
        )

    def _attempt(self) -> Written:
        part = Part.resume(self._target) if self._in_ranges else None
        span = part.span_to_ask(part.unfinished()[0]) if part else range(PIECE_SIZE)
        with ExitStack() as unless_handed_on:
            reply = unless_handed_on.enter_context(self._remote.open(span if self._in_ranges else None))
            if part and (reply.span is None or self._identity(reply) != part.identity):
                discard(self._target)
                reply.close()
                return self._attempt()
            is_small = reply.size is not None and reply.size <= _SMALL_FILE_SIZE
            if not (is_small or reply.is_settled or self._is_checked or self._has_let_settle):
                # A second from now, any further change will show in the validator.
                self._has_let_settle = True
                reply.close()
                self._job.run.sleep(_SETTLING_SECONDS)
                return self._attempt()
            if reply.span is not None:
                self._job.used_ranges = True
                if reply.size is None or reply.span != range(span.start, min(span.stop, reply.size)):
                    raise BadRanges
            validator = reply.validator if reply.is_settled else ""
            if reply.span is None or (is_small and not part):
                written = self._in_one_stream(reply, is_small)
                if not (reply.shows_cuts or self._is_checked):
                    self._require_twice(written)
            elif validator or self._is_checked:
                part = part or self._new_part(reply)
                # Closing a reply blocks while its reader waits, so that thread must be the one to do it.
                unless_handed_on.pop_all()
                written = self._in_pieces(reply, part)
            else:
                # Nothing could tell the pieces of two versions apart.
                raise BadRanges
        if validator and not (is_small or self._is_checked):
            self._confirm_unchanged(validator, written)
        return replace(written, validator=validator)

    def _identity(self, reply: Reply) -> str:
        # A power cut can leave the journal ahead of the data, and only a checksum would notice.
        return key_of(reply.validator, reply.size, self._is_checked or boot_id())

    def _new_part(self, reply: Reply) -> Part:
        size = reply.size or 0
        self._job.reserve(size)
        return Part.create(self._target, self._identity(reply), size)

    def _in_pieces(self, reply: Reply, part: Part) -> Written:
        reporter = self._job.run.reporter
        if done := sum(part.filled):
            reporter.note(f"Resuming {self._remote.url} with {done / part.size:.0%} done.")
        with reporter.task(last_segment(self._remote.url), part.size, "B") as advance:
            advance(done)
            return Pieces(self._remote, part, self._job, advance).fill(reply)

    def _in_one_stream(self, reply: Reply, is_small: bool) -> Written:
        discard(self._target)
        self._job.reserve(reply.size or 0)
        reporter = SILENT if is_small else self._job.run.reporter
        with reporter.task(last_segment(self._remote.url), reply.size, "B") as advance:
            return self._job.save(_chunks(reply, advance), self._target)

    def _require_twice(self, written: Written) -> None:
        if written.sha256 not in self._sent_once:
            self._sent_once.add(written.sha256)
            raise Transient("the server states no length, and has not sent the same bytes twice")

    def _confirm_unchanged(self, validator: str, written: Written) -> None:
        """A file that is overwritten in place changes under replies that have already begun."""
        # Some URLs work only once, and some servers never repeat a validator.
        with suppress(FetchError, Transient):
            if written.sha256 != self._doubted_sha256 and self._remote.validator() not in (validator, ""):
                self._doubted_sha256 = written.sha256
                raise Changed


def _chunks(reply: Reply, advance: Advance) -> Iterator[bytes]:
    received = 0
    while chunk := reply.read(CHUNK_SIZE):
        received += len(chunk)
        advance(len(chunk))
        yield chunk
    if reply.size is not None and received != reply.size:
        raise BadRanges if reply.span else Transient("the connection was cut")

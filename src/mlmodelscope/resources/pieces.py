"""Fills a part over several connections, and hashes it in order while it fills.

Hashing is the one step that cannot be split. So connections are added only while the hash waits for
bytes: a fast server gets a few, which leave the processor to the hash, and a throttled one gets many.
"""

import hashlib
import heapq
import mmap
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing

from mlmodelscope.progress import Advance
from mlmodelscope.resources.job import CHUNK_SIZE, Job, Written
from mlmodelscope.resources.part import Part, PartWriter
from mlmodelscope.resources.remote import Backoff, BadRanges, Changed, Remote, Reply, Transient
from mlmodelscope.resources.run import Stopped

_WAIT_BEFORE_GROWING_SECONDS = 0.015
_CALM_AFTER_FAILURE_SECONDS = 2.0
_POLL_SECONDS = 0.05
_MAP_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)


class Pieces:
    def __init__(self, remote: Remote, part: Part, job: Job, advance: Advance) -> None:
        self._remote = remote
        self._part = part
        self._job = job
        self._advance = advance
        self._backoff = Backoff(remote.url, job.run)
        self._waiting = part.unfinished()
        self._validator = ""
        self._seams: list[tuple[int, bytes]] = []
        self._mutex = threading.Lock()
        self._news = threading.Event()
        self._ended = threading.Event()
        self._connections = 0
        self._waited = 0.0
        self._calm_until = 0.0
        self._setback = Transient("the connection was cut")
        self._failure: Exception | None = None

    def fill(self, first: Reply) -> Written:
        """`first` is the open reply for the first unfinished piece. It is closed here."""
        self._validator = first.validator
        self._backoff.note_progress()
        try:
            self._connect(first)
            self._grow()
            return self._hash()
        finally:
            self._ended.set()

    def _hash(self) -> Written:
        md5: list[str] = []
        follower = threading.Thread(target=self._hash_md5, args=(md5,), daemon=True)
        if self._job.wants_md5:
            follower.start()
        sha256 = self._digest("sha256", self._supervise)
        with self._part.path.open("rb") as file:
            if any(os.pread(file.fileno(), len(seam), offset) != seam for offset, seam in self._seams):
                raise BadRanges
        while follower.is_alive():
            self._check()
            follower.join(_POLL_SECONDS)
        self._check()
        return Written(sha256, "".join(md5))

    def _hash_md5(self, result: list[str]) -> None:
        try:
            result.append(self._digest("md5", lambda: time.sleep(_WAIT_BEFORE_GROWING_SECONDS)))
        except Exception as failure:
            self._failure = self._failure or failure

    def _digest(self, algorithm: str, wait: Callable[[], None]) -> str:
        digest = hashlib.new(algorithm, usedforsecurity=False)
        offset = 0
        with self._part.path.open("rb") as file:
            while offset < self._part.size:
                self._check()
                if not (ready := self._part.filled_from(offset)):
                    wait()
                    continue
                # Mapping saves a copy, and a window at a time keeps memory flat.
                lead = offset % mmap.ALLOCATIONGRANULARITY
                with (
                    mmap.mmap(
                        file.fileno(), lead + ready, _MAP_FLAGS, mmap.PROT_READ, offset=offset - lead
                    ) as window,
                    memoryview(window) as view,
                ):
                    digest.update(view[lead:])
                offset += ready
        return digest.hexdigest()

    def _check(self) -> None:
        self._job.run.check()
        if self._failure:
            raise self._failure
        if self._ended.is_set():
            raise Stopped

    def _supervise(self) -> None:
        """Called while the hash has nothing to read."""
        if not self._connections and self._waiting:
            self._check()
            self._backoff.wait(self._setback)
            self._connect()
        began = time.monotonic()
        self._news.wait(_WAIT_BEFORE_GROWING_SECONDS if self._waiting else _POLL_SECONDS)
        self._news.clear()
        now = time.monotonic()
        self._waited += now - began
        if self._waited >= _WAIT_BEFORE_GROWING_SECONDS and now >= self._calm_until:
            self._waited = 0
            self._grow()

    def _grow(self) -> None:
        room = self._remote.max_connections - self._connections
        for _ in range(min(self._connections, room, len(self._waiting))):
            if self._job.run.spare_connections.acquire(blocking=False):
                self._connect(is_spare=True)

    def _connect(self, reply: Reply | None = None, *, is_spare: bool = False) -> None:
        writer = PartWriter(self._part)
        with self._mutex:
            self._connections += 1
        arguments = (writer, self._take(), reply, is_spare)
        threading.Thread(target=self._work, args=arguments, daemon=True).start()

    def _take(self) -> int | None:
        with self._mutex:
            return heapq.heappop(self._waiting) if self._waiting else None

    def _work(self, writer: PartWriter, index: int | None, reply: Reply | None, is_spare: bool) -> None:
        try:
            with closing(writer):
                while index is not None:
                    self._fill_piece(writer, index, reply)
                    index, reply = self._take(), None
        except Transient as setback:
            # The server may be limiting connections, so this one retires and the others carry on.
            self._setback = setback
            self._calm_until = time.monotonic() + max(_CALM_AFTER_FAILURE_SECONDS, setback.retry_after)
        except Exception as failure:
            self._failure = self._failure or failure
        finally:
            with self._mutex:
                if index is not None and self._part.gap(index):
                    heapq.heappush(self._waiting, index)
                self._connections -= 1
            if is_spare:
                self._job.run.spare_connections.release()
            self._news.set()

    def _fill_piece(self, writer: PartWriter, index: int, reply: Reply | None) -> None:
        while gap := self._part.gap(index):
            span = self._part.span_to_ask(index)
            try:
                with reply or self._remote.open(span) as opened:
                    for chunk in self._read(opened, span, gap):
                        writer.append(index, chunk)
                        self._backoff.note_progress()
                        self._advance(len(chunk))
                        self._news.set()
            except Transient:
                if self._part.gap(index) == gap:
                    raise
            reply = None

    def _read(self, reply: Reply, span: range, gap: range) -> Iterator[bytes]:
        if reply.validator != self._validator or (reply.span and reply.size != self._part.size):
            raise Changed
        if reply.span != span:
            raise BadRanges
        if seam_size := gap.start - span.start:
            seam = reply.read(seam_size)
            if len(seam) < seam_size:
                raise Transient("the connection was cut")
            self._seams.append((span.start, seam))
        left = len(gap)
        while left:
            chunk = reply.read(min(left, CHUNK_SIZE))
            self._check()
            if not chunk:
                raise Transient("the connection was cut")
            left -= len(chunk)
            if not left and reply.read(1):
                raise BadRanges
            yield chunk

"""Files and folders in git repositories, with Git LFS.

Nothing is checked out, so no hook, filter, link or submodule of the repository ever takes effect.
"""

import io
import os
import re
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mlmodelscope.digests import hash_file
from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import GitUrl, is_commit, parse_git_url
from mlmodelscope.resources.checks import LFS_POINTER
from mlmodelscope.resources.content import Content
from mlmodelscope.resources.job import CHUNK_SIZE, LFS_FOLDER, Job, Offer, Written
from mlmodelscope.resources.run import Run
from mlmodelscope.resources.sources.git_command import Git

_MAX_POINTER_SIZE = 1024
_LINK_MODE, _SUBMODULE_MODE = "120000", "160000"


@dataclass(frozen=True)
class _Entry:
    object_id: str
    size: int


def fetch(job: Job) -> Content:
    url = parse_git_url(job.url)
    commit = job.commit or _commit_of(url, job.run)
    if job.last and commit and job.last.commit == commit and job.cache.holds(job.last):
        return job.last
    clone = job.run.shared((_Clone, url.repository, commit or url.ref), lambda: _Clone(url, commit, job))
    return job.gather(clone.offers(url.path, job), clone.commit)


def check(url: str, run: Run, *, is_mirrored: bool) -> None:
    parts = parse_git_url(url)
    if is_commit(parts.ref):
        _list_refs(parts, run, "HEAD")
    else:
        _commit_of(parts, run)


def _commit_of(url: GitUrl, run: Run) -> str:
    """Asked once a run, so that all of a model's files come from one commit. Empty for a short commit."""
    if is_commit(url.ref):
        return url.ref
    refs = run.shared(
        (_list_refs, url.repository, url.ref), lambda: _list_refs(url, run, url.ref, f"{url.ref}^{{}}")
    )
    # Git's own order. `^{}` is the commit behind an annotated tag.
    for prefix in ("", "refs/", "refs/tags/", "refs/heads/"):
        if commit := refs.get(f"{prefix}{url.ref}^{{}}") or refs.get(prefix + url.ref):
            return commit
    if re.fullmatch(r"[0-9a-f]{4,39}", url.ref):
        return ""
    raise Git(url.repository, run).error(f"the repository has no branch or tag {url.ref!r}", "NOT_FOUND")


def _list_refs(url: GitUrl, run: Run, *patterns: str) -> dict[str, str]:
    lines = Git(url.repository, run).ask_remote("ls-remote", "--", "origin", *patterns).splitlines()
    return {name: commit for commit, _, name in (os.fsdecode(line).partition("\t") for line in lines)}


class _Clone:
    """A bare, shallow copy of one commit, which lasts for the run."""

    def __init__(self, url: GitUrl, commit: str, job: Job) -> None:
        folder = job.run.cleanup.enter_context(
            TemporaryDirectory(prefix="git-", dir=job.cache.partial, ignore_cleanup_errors=True)
        )
        self._git = git = Git(url.repository, job.run, Path(folder))
        hash_name = "sha256" if len(commit) == 64 else "sha1"
        git.output("init", "--bare", "--template=", f"--object-format={hash_name}")
        with job.run.reporter.task(f"Cloning {git.url}"):
            if not (commit and self._fetch_shallow(commit)):
                git.ask_remote("fetch", "--progress", "--tags", "--", "origin", "+refs/heads/*:refs/heads/*")
        try:
            found = git.output("rev-parse", "--verify", f"{commit or url.ref}^{{commit}}")
        except FetchError:
            raise git.error(f"the repository has no commit {commit or url.ref}", "NOT_FOUND") from None
        self.commit = found.decode().strip()
        # Git LFS reads the repository's .lfsconfig from HEAD.
        git.output("update-ref", "--no-deref", "HEAD", self.commit)
        self._objects = job.run.cleanup.enter_context(git.process("cat-file", "--batch"))
        self._objects_in_use = threading.Lock()

    def _fetch_shallow(self, commit: str) -> bool:
        """False where the server cannot send a lone commit."""
        try:
            self._git.ask_remote("fetch", "--progress", "--depth=1", "--no-tags", "--", "origin", commit)
        except FetchError as error:
            if error.code != "GIT_FAILED":
                raise
            return False
        return True

    def offers(self, path: str, job: Job) -> dict[str, Offer]:
        offers = {}
        for name, entry in self._entries(path).items():
            head = b"".join(self._read(entry)) if entry.size <= _MAX_POINTER_SIZE else b""
            if pointer := LFS_POINTER.match(head):
                write = partial(self._write_from_lfs, head, int(pointer[2]), name or path, job)
                offers[name] = Offer(entry.object_id, write, sha256=pointer[1].decode())
            else:
                offers[name] = Offer(entry.object_id, partial(self._write, entry, job))
        return offers

    def _entries(self, path: str) -> dict[str, _Entry]:
        kind, entry = self._look_up(path)
        if kind == "blob":
            return {"": entry}
        entries = {}
        for line in self._git.output("ls-tree", "-r", "-l", "-z", entry.object_id).split(b"\0")[:-1]:
            facts, _, name = os.fsdecode(line).partition("\t")
            mode, _, object_id, size = facts.split()
            full_name = f"{path}/{name}".lstrip("/")
            if mode == _SUBMODULE_MODE:
                raise self._git.error(
                    f"{full_name!r} is a submodule", "UNSAFE_PATH", "Name the files that the model needs."
                )
            kind, entries[name] = (
                self._look_up(full_name) if mode == _LINK_MODE else ("blob", _Entry(object_id, int(size)))
            )
            if kind != "blob":
                raise self._git.error(f"{full_name!r} is a link to a folder", "UNSAFE_PATH")
        return entries

    def _look_up(self, path: str) -> tuple[str, _Entry]:
        """Follows links, as long as they stay inside the repository."""
        question = os.fsencode(f"{self.commit}:{path}\n")
        answer = self._git.output("cat-file", "--batch-check", "--follow-symlinks", given=question)
        if found := re.fullmatch(r"([0-9a-f]+) (blob|tree) (\d+)\n", os.fsdecode(answer)):
            return found[2], _Entry(found[1], int(found[3]))
        if answer.startswith((b"symlink ", b"loop ", b"dangling ")):
            raise self._git.error(f"{path!r} is a link to nothing in the repository", "UNSAFE_PATH")
        raise self._git.error(f"commit {self.commit[:12]} has no {path!r}", "NOT_FOUND")

    def _read(self, entry: _Entry) -> Generator[bytes, None, None]:
        questions, answers = self._objects.stdin, self._objects.stdout
        assert questions and isinstance(answers, io.BufferedReader)
        with self._objects_in_use:
            self._git.run.check()
            os.write(questions.fileno(), f"{entry.object_id}\n".encode())
            if answers.readline() != f"{entry.object_id} blob {entry.size}\n".encode():
                raise self._git.error(f"git could not read the object {entry.object_id}", "GIT_FAILED")
            for start in range(0, entry.size, CHUNK_SIZE):
                count = min(CHUNK_SIZE, entry.size - start)
                if len(chunk := answers.read(count)) < count:
                    raise self._git.error(f"git stopped within the object {entry.object_id}", "GIT_FAILED")
                yield chunk
            answers.readline()

    def _write(self, entry: _Entry, job: Job, target: Path) -> Written:
        job.reserve(entry.size)
        with closing(self._read(entry)) as chunks:
            return job.save(chunks, target)

    def _write_from_lfs(self, pointer: bytes, size: int, name: str, job: Job, target: Path) -> Written:
        if not job.run.shared(Git.has_lfs, self._git.has_lfs):
            raise job.error(
                f"{name} is kept in Git LFS, which is not installed", "LFS_MISSING", "Install git-lfs."
            )
        job.reserve(2 * size)
        # Git LFS resumes its own downloads, as long as its storage outlives the clone.
        # With a local repository it would look for the source's objects in that storage too.
        storage = () if self._git.is_local else ("-c", f"lfs.storage={job.scratch(LFS_FOLDER)}")
        target.unlink(missing_ok=True)
        with job.run.reporter.task(f"Fetching {name} from Git LFS"), target.open("wb") as file:
            self._git.ask_remote(*storage, "lfs", "smudge", "--", "file", given=pointer, into=file)
        return Written(hash_file(target))

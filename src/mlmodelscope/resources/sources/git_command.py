"""Runs git. A repository's URL travels in the environment, so it is never an option and never in `ps`."""

import os
import re
import signal
import subprocess
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import GitUrl, public_url
from mlmodelscope.resources.cache import disk_full
from mlmodelscope.resources.remote import Transient, with_retries
from mlmodelscope.resources.run import Run

_POLL_SECONDS = 0.1
# Set when we are run from a git hook, and they would point git at that repository.
_INHERITED = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|PREFIX|.*OBJECT_DIRECTOR.*|LFS_SKIP_.*|TRACE.*|CURL_VERBOSE)"
)
_UNREACHABLE = re.compile(r"Could not resolve host|Connection refused|Failed to connect|Could not connect")
_PASSING = re.compile(r"error: (429|5\d\d)|HTTP (429|5\d\d)|early EOF|RPC failed|too slow|timed out|reset by")
_DENIED = re.compile(
    r"Authentication failed|Permission denied|could not read (Username|Password)|error: 40[13]"
)
_CHATTER = re.compile(r"$|(remote: )?(\w+ (objects|deltas): |Total \d)|Downloading |Errors logged to")
_MISSING = re.compile(r"repository .*not found|does not appear to be a git repository", re.I)


class Git:
    def __init__(self, repository: str, run: Run, folder: Path | None = None) -> None:
        self.url = public_url(repository)
        self.run = run
        self._folder = folder
        self.is_local = GitUrl(repository, "", "").is_local
        self._environment = _environment(repository, self.is_local, run, folder)

    def ask_remote(self, *arguments: str, given: bytes = b"", into: IO[bytes] | None = None) -> bytes:
        def ask() -> bytes:
            if into:
                into.seek(0)
                into.truncate()
            try:
                # Git LFS works in silence, and has a timeout of its own.
                return self.output(*arguments, given=given, into=into, may_stall=not (into or self.is_local))
            except FetchError as error:
                is_unreachable = bool(_UNREACHABLE.search(error.cause))
                if is_unreachable or _PASSING.search(error.cause):
                    raise Transient(error.cause, unreachable=is_unreachable) from None
                raise

        return with_retries(ask, self.url, self.run)

    def output(
        self, *arguments: str, given: bytes = b"", into: IO[bytes] | None = None, may_stall: bool = False
    ) -> bytes:
        # Twice the usual, so that git's own clearer report of an HTTP stall comes first.
        patience = 2 * self.run.settings.stall_seconds
        heard, heard_at = 0, time.monotonic()
        with self.process(*arguments, into=into) as process:
            unsent: bytes | None = given
            while True:
                self.run.check()
                try:
                    output, complaint = process.communicate(unsent, timeout=_POLL_SECONDS)
                except subprocess.TimeoutExpired as so_far:
                    unsent = None
                    if (size := len(so_far.stderr or b"")) > heard:
                        heard, heard_at = size, time.monotonic()
                    elif may_stall and time.monotonic() - heard_at > patience:
                        raise Transient(f"git heard nothing for {patience:g} s") from None
                    continue
                if process.returncode:
                    raise self._failure(complaint.decode(errors="replace"))
                return output

    @contextmanager
    def process(self, *arguments: str, into: IO[bytes] | None = None) -> Iterator["subprocess.Popen[bytes]"]:
        try:
            process = subprocess.Popen(
                ["git", *arguments],
                stdin=subprocess.PIPE,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._environment,
                cwd=self._folder or "/",
                # With no terminal nothing can wait at a prompt, and one signal ends git's helpers too.
                start_new_session=True,
            )
        except FileNotFoundError:
            raise self.error("git is not installed", "GIT_MISSING", "Install git.") from None
        with process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)

    def has_lfs(self) -> bool:
        try:
            self.output("lfs", "version")
        except FetchError:
            return False
        return True

    def error(self, cause: str, code: str, hint: str = "") -> FetchError:
        return FetchError(cause, code=code, place=self.url, hint=hint)

    def _failure(self, complaint: str) -> FetchError:
        complaint = re.sub(r"\w+://[^\s'\"]+", lambda url: public_url(url[0]), complaint)
        lines = [line for line in complaint.splitlines() if line.isprintable() and not _CHATTER.match(line)]
        cause = "git: " + " ".join(lines[:3])[:600]
        if "no space left" in complaint.lower():
            return disk_full(self._folder or Path(), cause)
        if _DENIED.search(complaint):
            hint = "Git must be able to clone this without a prompt: use a credential helper or an SSH agent."
            return self.error(cause, "ACCESS_DENIED", hint)
        return self.error(cause, "NOT_FOUND" if _MISSING.search(complaint) else "GIT_FAILED")


def _environment(repository: str, is_local: bool, run: Run, folder: Path | None) -> dict[str, str]:
    stall = str(ceil(run.settings.stall_seconds))
    config = {
        "remote.origin.url": repository,
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": stall,
        "lfs.activitytimeout": stall,
        "lfs.fetchinclude": "",
        "lfs.fetchexclude": "",
        "lfs.skipdownloaderrors": "false",
        # Only the keeping of whole packs reports progress, which is how a stall is told from a large file.
        "fetch.unpackLimit": "1",
        "gc.auto": "0",
        "maintenance.auto": "false",
        "core.hooksPath": os.devnull,
        "fetch.recurseSubmodules": "false",
    }
    if login := re.fullmatch(r"(https?://)([^/]*)@([^/]*)(.*)", repository):
        # Git would pass a URL's password to its helper as an argument, and write it into its own files.
        user, has_password, password = login[2].partition(":")
        host = login[1] + login[3]
        config["remote.origin.url"] = host + login[4]
        if has_password:
            secret = b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
            config[f"http.{host}/.extraHeader"] = f"Authorization: Basic {secret}"
            config["http.followRedirects"] = "false"
        else:
            # The user's helpers come first. If none knows a password, the name is a token.
            config[f"credential.{host}.username"] = unquote(user)
            config[f"credential.{host}.helper"] = "!echo password= #"
    if is_local and run.settings.offline:
        # The repository's .lfsconfig may name a server.
        config["lfs.url"] = repository if urlsplit(repository).scheme else Path(repository).as_uri()
    environment = {name: value for name, value in os.environ.items() if not _INHERITED.fullmatch(name)}
    first = int(environment.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(config.items(), first):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environment | {
        "GIT_CONFIG_COUNT": str(first + len(config)),
        "GIT_ALLOW_PROTOCOL": "file" if is_local else "https:http:ssh:git",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_DIR": str(folder or os.devnull),
        "LC_ALL": "C",
    }

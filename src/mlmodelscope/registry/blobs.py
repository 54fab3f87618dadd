"""Files kept by SHA-256, and the folders of real files that stored models are loaded from."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlmodelscope.errors import RegistryError

SHA256 = "[0-9a-f]{64}"
CHUNK_BYTES = 1 << 20

_ABANDONED_AFTER_SECONDS = 24 * 3600

Files = tuple[tuple[str, str], ...]


class Blobs:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._is_tidied = False

    def make_root(self) -> None:
        """Private, since manifests may hold passwords and weights may be secret."""
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def path(self, sha256: str) -> Path:
        if not re.fullmatch(SHA256, sha256):
            raise RegistryError(f"{sha256!r} is not a SHA-256", code="BAD_REQUEST")
        return self._root / "blobs" / sha256

    def holds(self, sha256: str, size: int) -> bool:
        return self.path(sha256).is_file() and self.path(sha256).stat().st_size == size

    @contextmanager
    def writer(self, sha256: str) -> Iterator[Callable[[bytes], None]]:
        """Takes a file in pieces. It appears only when it is whole, on disk and has that hash."""
        destination, digest = self.path(sha256), hashlib.sha256()
        with self._scratch() as scratch, scratch.open("xb") as file:

            def write(chunk: bytes) -> None:
                digest.update(chunk)
                file.write(chunk)

            yield write
            if digest.hexdigest() != sha256:
                raise RegistryError(
                    f"a file should have the SHA-256 {sha256}, but has {digest.hexdigest()}",
                    code="CHECKSUM_MISMATCH",
                    hint="It changed while it was being copied. Try again.",
                )
            file.flush()
            os.fsync(file.fileno())
            os.fchmod(file.fileno(), 0o444)
            destination.parent.mkdir(exist_ok=True)
            scratch.replace(destination)

    def folder(self, files: Files) -> Path:
        return self._root / "models" / hashlib.sha256(repr(files).encode()).hexdigest()

    def fill_folder(self, files: Files, blob: Callable[[str], Path]) -> None:
        """Makes `folder(files)` whole. Each file appears at once, so that other processes may do the same."""
        folder = self.folder(files)
        for name, sha256 in files:
            destination = folder / name
            if destination.exists() and self.holds(sha256, destination.stat().st_size):
                continue
            source = blob(sha256)
            with self._scratch() as scratch:
                try:
                    scratch.hardlink_to(source)
                except OSError:
                    shutil.copyfile(source, scratch)
                destination.parent.mkdir(parents=True, exist_ok=True)
                scratch.replace(destination)
        # Its time says when it was last used, where it can be set.
        with suppress(OSError):
            os.utime(folder)

    def discard(self, files: Files, is_used: Callable[[str], bool]) -> None:
        """`is_used` is asked about the folder's name, and about each SHA-256."""
        if not is_used(self.folder(files).name):
            shutil.rmtree(self.folder(files), ignore_errors=True)
        for _, sha256 in files:
            if not is_used(sha256):
                self.path(sha256).unlink(missing_ok=True)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        parent = self._root / "partial"
        if not self._is_tidied:
            self.make_root()
            parent.mkdir(exist_ok=True)
            for leftover in parent.iterdir():
                # A killed writer cannot tidy up after itself, and a live one may finish at any moment.
                with suppress(FileNotFoundError):
                    if time.time() - leftover.stat().st_ctime > _ABANDONED_AFTER_SECONDS:
                        leftover.unlink()
            self._is_tidied = True
        scratch = parent / os.urandom(16).hex()
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk

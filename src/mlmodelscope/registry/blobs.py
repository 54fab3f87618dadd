"""Files kept by SHA-256, and the folders of real files that stored models are loaded from."""

import hashlib
import os
import re
import shutil
import tempfile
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
        with self._scratch() as scratch, (scratch / "blob").open("wb") as file:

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
            (scratch / "blob").replace(destination)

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
                    (scratch / "file").hardlink_to(source)
                except OSError:
                    shutil.copyfile(source, scratch / "file")
                destination.parent.mkdir(parents=True, exist_ok=True)
                (scratch / "file").replace(destination)

    def discard(self, files: Files, keep: set[str]) -> None:
        shutil.rmtree(self.folder(files), ignore_errors=True)
        for sha256 in {sha256 for _, sha256 in files} - keep:
            self.path(sha256).unlink(missing_ok=True)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        parent = self._root / "partial"
        parent.mkdir(parents=True, exist_ok=True)
        for leftover in parent.iterdir():
            # A killed writer cannot tidy up after itself, and a live one may finish at any moment.
            with suppress(FileNotFoundError):
                if time.time() - leftover.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(leftover)
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            yield Path(scratch)


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk

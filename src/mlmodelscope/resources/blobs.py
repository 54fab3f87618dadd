"""Files kept under their SHA-256, and the stamps that vouch for them without reading them."""

import errno
import os
import shutil
import stat
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from mlmodelscope.digests import hash_file

Reader = Literal["hooks", "framework", "user", "product"]
"""Who gets a folder: a model with hooks, one without, the user, or only a command such as `lock`."""

LARGE_FILE_SIZE = 64 * 1024 * 1024
TINY_FILE_SIZE = 32 * 1024
"""Up to this size, hashing a file costs no more than reading a stamp, so it gets none."""

# Any write moves a file's time off this one, however coarse the file system's clock.
_SEALED_TIME = (946_684_800, 946_684_800)
_READ_ONLY = 0o444
_NO_HARD_LINKS = {errno.EMLINK, errno.EPERM, errno.EXDEV, errno.ENOTSUP, errno.ENOSYS}


@cache
def boot_id() -> str:
    """Changes when the machine restarts, which is when unflushed writes can be lost. Linux only."""
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else ""


class Blobs:
    """A stamp holds a file's size and times as they were when its hash was last known to be right.

    Flushing a large file takes longer than fetching it, so a new file's stamp also names the current
    boot. After a restart the file is hashed once more, and its stamp then holds for good.
    """

    def __init__(self, folder: Path, stamps: Path) -> None:
        self.folder = folder
        self.stamps = stamps

    def path(self, sha256: str) -> Path:
        return self.folder / sha256

    def has(self, sha256: str) -> bool:
        return self.is_intact(self.path(sha256), sha256)

    def is_intact(self, path: Path, sha256: str, *, rehash: bool = False) -> bool:
        """Whether a blob, or a link to it or a copy of it, still has that hash."""
        try:
            status = path.lstat()
            if not stat.S_ISREG(status.st_mode):
                return False
            if status.st_size <= TINY_FILE_SIZE and _is_sealed(status):
                return hash_file(path) == sha256
            stamp = self._stamp_path(sha256, status)
            with suppress(FileNotFoundError):
                if not rehash and stamp.read_bytes() in (_stamp(status, ""), _stamp(status, boot_id())):
                    return True
            if hash_file(path) != sha256:
                stamp.unlink(missing_ok=True)
                return False
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return False
        self._seal(path, sha256, flush=True)
        return True

    def adopt(self, source: Path, sha256: str) -> None:
        """Moves a verified file in."""
        path = self.path(sha256)
        if not self.is_intact(path, sha256):
            source.replace(path)
            self._seal(path, sha256, flush=False)

    def is_large(self, sha256: str) -> bool:
        return self.path(sha256).stat().st_size >= LARGE_FILE_SIZE

    def place(self, sha256: str, target: Path, reader: Reader) -> None:
        """Makes a real file at `target`, which must not exist."""
        source = self.path(sha256)
        is_large = source.stat().st_size >= LARGE_FILE_SIZE
        if not (is_large and self._lend(sha256, reader) and _link(source, target)):
            target.touch(exist_ok=False)
            if not (is_large and _clone(source, target)):
                shutil.copyfile(source, target)
        self._seal(target, sha256, flush=False)

    def _lend(self, sha256: str, reader: Reader) -> bool:
        """Whether this reader may have a hard link, through which a write would reach the blob.

        Of a framework and the user only the first to ask may, so that no edit reaches a running model.
        """
        if reader in ("hooks", "product"):
            return reader == "product"
        claim = self.stamps / f"{sha256}-{reader}"
        rival = self.stamps / f"{sha256}-{'framework' if reader == 'user' else 'user'}"
        if rival.exists():
            return False
        claim.touch()
        return not rival.exists()

    def restamp(self, path: Path, sha256: str) -> None:
        """For an intact file that we have just renamed."""
        self._seal(path, sha256, flush=False)

    def _seal(self, path: Path, sha256: str, *, flush: bool) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            # Each change moves the change time, and so voids the stamp that another process is reading.
            if not _is_sealed(status):
                os.fchmod(descriptor, _READ_ONLY)
                os.utime(descriptor, _SEALED_TIME)
                status = os.fstat(descriptor)
            if status.st_size <= TINY_FILE_SIZE:
                return
            boot = "" if flush else boot_id()
            if not boot:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)
        self._stamp_path(sha256, status).write_bytes(_stamp(status, boot))

    def _stamp_path(self, sha256: str, status: os.stat_result) -> Path:
        return self.stamps / f"{sha256}-{status.st_ino}"


def _is_sealed(status: os.stat_result) -> bool:
    return (stat.S_IMODE(status.st_mode), status.st_mtime) == (_READ_ONLY, _SEALED_TIME[1])


def _stamp(status: os.stat_result, boot: str) -> bytes:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {boot}\n".encode()


def _clone(source: Path, target: Path) -> bool:
    """A copy that shares its blocks, on APFS, Btrfs and XFS. The standard library cannot make one."""
    import subprocess

    flag = "-c" if sys.platform == "darwin" else "--reflink=always"
    return subprocess.run(["/bin/cp", flag, source, target], capture_output=True).returncode == 0


def _link(source: Path, target: Path) -> bool:
    try:
        target.hardlink_to(source)
    except OSError as error:
        if error.errno in _NO_HARD_LINKS:
            return False
        raise
    return True

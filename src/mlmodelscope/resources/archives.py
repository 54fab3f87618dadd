"""Unpacks zip and tar archives and lone compressed files.

A member's name never reaches the file system here: its bytes go to a numbered file, and its name into a
table. So no name or link, however crafted, can write anywhere else.
"""

import bz2
import gzip
import io
import lzma
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from mlmodelscope.digests import Tree
from mlmodelscope.errors import FetchError
from mlmodelscope.progress import Advance
from mlmodelscope.resources.content import Content
from mlmodelscope.resources.job import CHUNK_SIZE, Job

MAX_MEMBERS = 100_000
MAX_RATIO = 100

_MAX_NAME_SIZE = 1024
_MAX_HEADER_SIZE = 1024 * 1024
_MAX_LINK_HOPS = 16
_ZIP_ENCRYPTED, _ZIP_UTF_8 = 0x1, 0x800
_DECOMPRESSORS: dict[bytes, Callable[[Path], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\0": lzma.LZMAFile,
}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, OSError)


def unpack(content: Content, job: Job) -> Content:
    if "" not in content.files:
        raise job.error("`is_archive` is true, but this is a folder", "BAD_ARCHIVE")
    archive = job.path_of(content.files[""])
    with job.run.reporter.task("Unpacking", None, "B") as advance:
        unpacker = _Unpacker(archive, job, advance)
        try:
            members = unpacker.unpack()
        except NotImplementedError as error:
            hint = "Pack it as a tar. Windows compresses a zip of over 2 GB in a way of its own."
            raise job.error(f"the zip cannot be read: {error}", "BAD_ARCHIVE", hint) from error
        except _DAMAGE as error:
            # The decompressors raise OSError too, but only the system's have a number.
            if isinstance(error, OSError) and error.errno:
                raise
            raise job.error(f"the archive is damaged: {error}", "BAD_ARCHIVE") from error
    if not members:
        raise job.error("the archive holds no files", "BAD_ARCHIVE")
    return replace(content, members=members, md5s=content.md5s | unpacker.md5s)


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and reads a huge one into memory."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictHeader":
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header":
                raise
            raise EOFError(str(error)) from error

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > _MAX_HEADER_SIZE:
            raise ValueError("a header is too large")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member


class _Unpacker:
    def __init__(self, archive: Path, job: Job, advance: Advance) -> None:
        self._archive = archive
        self._job = job
        self._advance = advance
        self._limit = max(int(job.run.settings.unpack_gib * 2**30), MAX_RATIO * archive.stat().st_size)
        self._size = 0
        self._count = 0
        self._members: Tree = {}
        self._links: dict[str, str] = {}
        self.md5s: dict[str, str] = {}

    def unpack(self) -> Tree:
        with self._archive.open("rb") as file:
            start = file.read(tarfile.BLOCKSIZE)
        if _is_tar(start):
            with self._archive.open("rb") as stream:
                self._read_tar(stream)
        elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            self._read_zip()
        else:
            self._read_compressed(start)
        for name in self._links:
            self._members[name] = self._follow(name)
        return {name: sha256 for name, sha256 in self._members.items() if not _is_mac_metadata(name)}

    def _read_compressed(self, start: bytes) -> None:
        opener = next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), None)
        if not opener:
            raise self._job.error(
                "`is_archive` is true, but this is not a zip, tar, gzip, bzip2 or xz file", "BAD_ARCHIVE"
            )
        with opener(self._archive) as stream:
            is_tar = _is_tar(stream.read(tarfile.BLOCKSIZE))
            stream.seek(0)
            if is_tar:
                self._read_tar(stream)
            else:
                self._add("", stream, 0)

    def _read_tar(self, stream: io.BufferedIOBase) -> None:
        with tarfile.TarFile(fileobj=stream, tarinfo=_StrictHeader) as tar:
            for member in tar:
                name = self._name(member.name, member.isdir())
                if member.issym():
                    self._links[name] = posixpath.join(posixpath.dirname(name), member.linkname)
                elif member.islnk():
                    self._links[name] = member.linkname
                elif member.isreg() and (file := tar.extractfile(member)):
                    self._add(name, file, member.size)
                elif not member.isdir():
                    raise self._unsafe(f"{member.name!r} is a device or a pipe")
        # The compression's own checksum comes after the tar's end.
        for _ in self._chunks(stream):
            pass

    def _read_zip(self) -> None:
        with zipfile.ZipFile(self._archive) as archive:
            self._require_room(sum(member.file_size for member in archive.infolist()))
            for member in archive.infolist():
                # Some Windows tools write backslashes.
                written = _name_in_zip(member).replace("\\", "/")
                name = self._name(written, written.endswith("/"))
                if written.endswith("/"):
                    continue
                if member.flag_bits & _ZIP_ENCRYPTED:
                    raise self._job.error("the archive is encrypted", "BAD_ARCHIVE")
                with archive.open(member) as file:
                    if stat.S_ISLNK(member.external_attr >> 16):
                        target = file.read(_MAX_NAME_SIZE).decode()
                        self._links[name] = posixpath.join(posixpath.dirname(name), target)
                    else:
                        self._add(name, file, member.file_size)

    def _name(self, written: str, is_folder: bool) -> str:
        self._job.run.check()
        self._count += 1
        if self._count > MAX_MEMBERS:
            raise self._job.error(f"the archive has more than {MAX_MEMBERS:,} members", "ARCHIVE_TOO_LARGE")
        if len(written) > _MAX_NAME_SIZE:
            raise self._unsafe(f"a member's name is longer than {_MAX_NAME_SIZE} characters")
        name = posixpath.normpath(written)
        if written.startswith("/") or ".." in written.split("/") or (name == "." and not is_folder):
            raise self._unsafe(f"{written!r} would land outside the model's folder")
        return name

    def _add(self, name: str, file: IO[bytes] | io.BufferedIOBase, size: int) -> None:
        self._require_room(size)
        self._job.reserve(size)
        target = self._job.scratch(f"member-{self._count}")
        written = self._job.save(self._chunks(file), target)
        self._job.staged[written.sha256] = target
        self._members[name] = written.sha256
        self._links.pop(name, None)
        if written.md5:
            self.md5s[written.sha256] = written.md5

    def _chunks(self, file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
        while chunk := file.read(CHUNK_SIZE):
            self._require_room(len(chunk))
            self._size += len(chunk)
            self._advance(len(chunk))
            yield chunk

    def _require_room(self, size: int) -> None:
        if self._size + size > self._limit:
            raise self._job.error(
                f"the archive unpacks to more than {self._limit:,} bytes",
                "ARCHIVE_TOO_LARGE",
                "If that is expected, raise MLMODELSCOPE_UNPACK_GIB.",
            )

    def _follow(self, link: str) -> str:
        name = link
        for _ in range(_MAX_LINK_HOPS):
            name = posixpath.normpath(self._links[name])
            if name not in self._links:
                break
        if name in self._links or name not in self._members:
            raise self._unsafe(f"{link!r} is a link to something other than a file in the archive")
        return self._members[name]

    def _unsafe(self, cause: str) -> FetchError:
        return self._job.error(f"the archive is refused: {cause}", "UNSAFE_ARCHIVE")


def _name_in_zip(member: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 without its flag, and zipfile then reads code page 437."""
    if not member.flag_bits & _ZIP_UTF_8:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _is_tar(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _is_mac_metadata(name: str) -> bool:
    leaf = posixpath.basename(name)
    return name.startswith("__MACOSX/") or leaf.startswith("._") or leaf == ".DS_Store"

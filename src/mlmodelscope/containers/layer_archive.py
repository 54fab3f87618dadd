"""A layer's files as a stream of tar, the same whatever the user's umask and clock."""

import stat
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from mlmodelscope.progress import Advance

Content = Mapping[str, Path | bytes]
"""Files, links and folders by their absolute paths in the image."""

# These belong to the base, which may have made them links.
_BASE_FOLDERS = {"/", "/opt"}
_PIECE_BYTES = 1 << 20


def content_of(folder: Path, seen_at: str) -> dict[str, Path]:
    return {f"{seen_at}/{path.relative_to(folder)}": path for path in folder.rglob("*")}


def size_of(content: Content) -> int:
    return sum(_member(name, source).size for name, source in content.items())


def archive(content: Content, advance: Advance) -> Iterator[bytes]:
    """In large pieces, since each is sent by itself."""
    unsent = bytearray()
    for piece in _pieces(content, advance):
        unsent += piece
        if len(unsent) >= _PIECE_BYTES:
            yield bytes(unsent)
            unsent.clear()
    yield bytes(unsent) + bytes(2 * tarfile.BLOCKSIZE)


def _pieces(content: Content, advance: Advance) -> Iterator[bytes]:
    folders = {str(parent) for name in content for parent in PurePosixPath(name).parents} - _BASE_FOLDERS
    for name in sorted(folders | set(content)):
        source = content.get(name)
        member = _member(name, source)
        yield member.tobuf()
        if isinstance(source, bytes):
            yield source
            advance(len(source))
        elif source and member.isfile():
            with source.open("rb") as file:
                while piece := file.read(_PIECE_BYTES):
                    yield piece
                    advance(len(piece))
        yield bytes(-member.size % tarfile.BLOCKSIZE)


def _member(name: str, source: Path | bytes | None) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name.lstrip("/"))
    if isinstance(source, bytes):
        member.size = len(source)
    elif source is None or stat.S_ISDIR((status := source.lstat()).st_mode):
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, str(source.readlink())
    else:
        member.size, member.mode = status.st_size, 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    return member

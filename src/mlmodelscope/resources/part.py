"""A file that is being filled in pieces, with a journal from which any later process can resume."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Self

PIECE_SIZE = 8 * 1024 * 1024
SEAM_SIZE = 1024

_HEADER = struct.Struct("<32sQ")
_COUNT = struct.Struct("<I")


@dataclass
class Part:
    path: Path
    identity: str
    """A key that names this version of the file."""
    size: int
    filled: list[int]
    """How many bytes each piece has, from its start."""

    @classmethod
    def create(cls, path: Path, identity: str, size: int) -> Self:
        discard(path)
        part = cls(path, identity, size, [0] * -(-size // PIECE_SIZE))
        with path.open("xb") as file:
            file.truncate(size)
        part.journal.write_bytes(
            _HEADER.pack(identity.encode(), size) + bytes(_COUNT.size * len(part.filled))
        )
        return part

    @classmethod
    def resume(cls, path: Path) -> Self | None:
        try:
            journal = journal_of(path).read_bytes()
            identity, size = _HEADER.unpack_from(journal)
            filled = [count for (count,) in _COUNT.iter_unpack(journal[_HEADER.size :])]
            part = cls(path, identity.decode(), size, filled)
            if path.stat().st_size != size or len(filled) != -(-size // PIECE_SIZE):
                return None
        except (FileNotFoundError, struct.error, UnicodeDecodeError):
            return None
        if not size or any(count > len(part.piece(index)) for index, count in enumerate(filled)):
            return None
        if not part.unfinished():
            # Only a request can tell whether the source still has this version.
            filled[-1] -= 1
        return part

    @property
    def journal(self) -> Path:
        return journal_of(self.path)

    def piece(self, index: int) -> range:
        return range(index * PIECE_SIZE, min((index + 1) * PIECE_SIZE, self.size))

    def gap(self, index: int) -> range:
        return self.piece(index)[self.filled[index] :]

    def span_to_ask(self, index: int) -> range:
        """The gap and a seam before it. A server that sends the wrong bytes shows itself at the seam."""
        gap = self.gap(index)
        return range(max(0, gap.start - SEAM_SIZE), gap.stop)

    def unfinished(self) -> list[int]:
        return [index for index in range(len(self.filled)) if self.gap(index)]

    def filled_from(self, offset: int) -> int:
        """How many bytes can be read at `offset`, within its piece."""
        index, within = divmod(offset, PIECE_SIZE)
        return self.filled[index] - within


class PartWriter:
    """One thread's own descriptors, so that a straggler can never write to a file that took their place."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._data = part.path.open("r+b", buffering=0)
        self._journal = part.journal.open("r+b", buffering=0)

    def append(self, index: int, chunk: bytes) -> None:
        offset, rest = self._part.gap(index).start, memoryview(chunk)
        while rest:
            count = os.pwrite(self._data.fileno(), rest, offset)
            offset, rest = offset + count, rest[count:]
        filled = self._part.filled[index] + len(chunk)
        os.pwrite(self._journal.fileno(), _COUNT.pack(filled), _HEADER.size + index * _COUNT.size)
        self._part.filled[index] = filled

    def close(self) -> None:
        self._data.close()
        self._journal.close()


def journal_of(path: Path) -> Path:
    return path.with_suffix(".journal")


def discard(path: Path) -> None:
    journal_of(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)

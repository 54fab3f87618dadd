"""The arguments that hooks receive."""

from typing import Any, Dict, Optional, Sequence


class Context(Dict[str, Any]):
    """A hook's `ctx`. Its items can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"ctx has no {name!r}; it has {', '.join(sorted(self))}")
        return self[name]

    def set_geometry(
        self,
        network_size: Sequence[int],
        scaled_size: Optional[Sequence[int]] = None,
        offset: Sequence[int] = (0, 0),
        source_size: Optional[Sequence[int]] = None,
    ) -> None:
        """Says that the image was scaled to `scaled_size` and put at `offset` in `network_size`; x first.

        `source_size` is needed only where the input is no image file.
        """
        self["geometry"] = dict(
            self["geometry"] or {},
            network_size=network_size,
            scaled_size=network_size if scaled_size is None else scaled_size,
            offset=offset,
        )
        if source_size is not None:
            self["geometry"]["source_size"] = source_size


class InputFile(str):
    """A file's path that is also its index in `dataset`, which is how MLModelScope's hooks find it."""

    position: int

    def __int__(self) -> int:
        return self.position

"""Where a source image lies in the tensor made from it. Sizes and points put x first."""

from dataclasses import dataclass

from mlmodelscope.manifests.inputs import InputParameters

Size = tuple[int, int]
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Geometry:
    source_size: Size
    """The upright image."""
    network_size: Size
    scaled_size: Size
    """The whole image after scaling, before any crop or padding."""
    offset: Size = (0, 0)
    """The scaled image's corner in the tensor: positive for padding, negative for a crop."""

    def to_source(self, x: float, y: float) -> tuple[float, float]:
        return (
            (x - self.offset[0]) * self.source_size[0] / self.scaled_size[0],
            (y - self.offset[1]) * self.source_size[1] / self.scaled_size[1],
        )

    @property
    def covered_box(self) -> tuple[int, int, int, int]:
        """The part of the tensor that the image fills."""
        (left, top), (width, height) = self.offset, self.scaled_size
        right, bottom = min(left + width, self.network_size[0]), min(top + height, self.network_size[1])
        return max(left, 0), max(top, 0), right, bottom


def plan_geometry(source: Size, parameters: InputParameters) -> Geometry:
    if parameters.max_dimension:
        return _stretch(source, _scaled(source, parameters.max_dimension / max(source)))
    if parameters.min_dimension:
        return _stretch(source, _scaled(source, parameters.min_dimension / min(source)))
    if parameters.dimensions is None:
        return _stretch(source, source)
    network = (parameters.dimensions[2], parameters.dimensions[1])
    if parameters.resize == "letterbox":
        width, height = _scaled(source, min(network[0] / source[0], network[1] / source[1]))
        return Geometry(
            source, network, (width, height), ((network[0] - width) // 2, (network[1] - height) // 2)
        )
    if parameters.resize == "center_crop":
        return _center_crop(source, network, parameters.shorter_side or max(network))
    return _stretch(source, network)


def _stretch(source: Size, network: Size) -> Geometry:
    return Geometry(source, network, network)


def _scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def _center_crop(source: Size, network: Size, shorter_side: int) -> Geometry:
    # Rounded down throughout, as transformers does.
    width, height = (shorter_side * side // min(source) for side in source)
    offset = (-((width - network[0]) // 2), -((height - network[1]) // 2))
    return Geometry(source, network, (width, height), offset)

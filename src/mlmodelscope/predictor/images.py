"""The one image decoder: limits from the header, upright, true colours, transparency over white."""

import io
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

from mlmodelscope.errors import InputError
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.geometry import Box, Geometry, Size, Window
from mlmodelscope.predictor.signature import Array

# Opened without `Image.open`, whose process-wide pixel limit would override the manifest's.
_READERS: dict[bytes, Callable[[io.BytesIO], ImageFile.ImageFile]] = {
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"GIF8": GifImagePlugin.GifImageFile,
    b"RIFF....WEBP": WebPImagePlugin.WebPImageFile,
    rb"BM.{12}[\x0c-\x7c]\0\0\0": BmpImagePlugin.BmpImageFile,
}
_LACKING_FORMATS = {
    b"ftypavi": "AVIF", b"ftyphei": "HEIC", b"ftypmif1": "HEIC", b"II*\0": "TIFF", b"MM\0*": "TIFF",
    b"%PDF": "PDF", b"<svg": "SVG", b"JXL ": "JPEG XL", b"jP  ": "JPEG 2000",
}  # fmt: skip
_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_REVERSES_X, _REVERSES_Y, _SWAPS_AXES = (2, 3, 6, 7), (3, 4, 7, 8), (5, 6, 7, 8)
_PNG_MODES = ("1", "L", "LA", "P", "I;16", "RGB", "RGBA")
DECODE_MARGIN = 2
SCALED_DECODING_PIXELS = 1_000_000


class EncodedImage:
    """An image of which only the header has been read. It can be decoded once."""

    def __init__(self, content: bytes, manifest: Manifest) -> None:
        reader = next((reader for magic, reader in _READERS.items() if re.match(magic, content, re.S)), None)
        if reader is None:
            raise _unsupported(content)
        self._content = content
        with _reporting_damage():
            self._image = reader(io.BytesIO(content))
            check_image_size(self._image.size, manifest)
            self._image.decodermaxblock = len(content)
            self._orientation = _orientation(self._image)
        self.size = self._turned(self._image.size)

    def to_pixels(self, geometry: Geometry, parameters: InputParameters, mode: str) -> Array:
        """Height by width by channel, at the geometry's network size."""
        is_large = self.size[0] * self.size[1] > SCALED_DECODING_PIXELS
        target = geometry.scaled_size if is_large and allows_scaled_decoding(parameters) else None
        image, extent = self._decode(target, mode)
        return resample(image, geometry, parameters, extent)

    def upright(self, mode: str) -> Image.Image:
        return self._decode(None, mode)[0]

    def crops(self, windows: Sequence[Window], mode: str) -> Iterator[Image.Image]:
        image = self.upright(mode)
        with _reporting_damage():
            yield from map(image.crop, windows)

    def to_plain_file(self) -> tuple[bytes, str]:
        """The content and suffix of a file that any library reads as this decoder does."""
        image = self._image
        plain = image.mode in ("RGB", "L") and not image.has_transparency_data
        if plain and self._orientation not in _TURNS and image.format in ("JPEG", "PNG"):
            # Damage is the input's fault, and must not surface later as the hook's.
            self._decode((1, 1), image.mode)
            return self._content, ".jpg" if image.format == "JPEG" else ".png"
        return plain_png(self.upright("RGB")), ".png"

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self._orientation in _SWAPS_AXES else size

    def _decode(self, target: Size | None, mode: str) -> tuple[Image.Image, Box]:
        """The upright image and the box of it that the source fills, which a reduced JPEG overhangs."""
        image: Image.Image = self._image
        reduction = 1.0
        with _reporting_damage():
            if target is not None:
                stored_width = image.width
                smallest = self._turned((target[0] * DECODE_MARGIN, target[1] * DECODE_MARGIN))
                if drafted := image.draft(None, smallest):
                    reduction = round(stored_width / drafted[1][2])
            image.load()
            image = _with_true_colors(image, mode)
        if self._orientation in _TURNS:
            image = image.transpose(_TURNS[self._orientation])
        width, height = self.size[0] / reduction, self.size[1] / reduction
        left = image.width - width if self._orientation in _REVERSES_X else 0
        top = image.height - height if self._orientation in _REVERSES_Y else 0
        return image, (left, top, left + width, top + height)


def allows_scaled_decoding(parameters: InputParameters) -> bool:
    # `nearest` picks single pixels, which a reduced image has already averaged.
    resizes = parameters.dimensions or parameters.max_dimension or parameters.min_dimension
    return bool(resizes) and parameters.decode == "scaled" and parameters.interpolation != "nearest"


def resample(
    image: Image.Image, geometry: Geometry, parameters: InputParameters, extent: Box | None = None
) -> Array:
    """Scales, crops and pads. `extent` is the part of `image` that the geometry's source fills."""
    left, top, right, bottom = extent or (0, 0, *image.size)
    covered, offset = geometry.covered_box, geometry.offset
    x_step, y_step = (right - left) / geometry.scaled_size[0], (bottom - top) / geometry.scaled_size[1]
    # Resampling only the box that survives a crop gives the same pixels for less work.
    image = image.resize(
        (covered[2] - covered[0], covered[3] - covered[1]),
        Image.Resampling[parameters.interpolation.upper()],
        (
            left + (covered[0] - offset[0]) * x_step,
            top + (covered[1] - offset[1]) * y_step,
            min(left + (covered[2] - offset[0]) * x_step, right),
            min(top + (covered[3] - offset[1]) * y_step, bottom),
        ),
    )
    if image.size != geometry.network_size:
        padded = Image.new(image.mode, geometry.network_size, (parameters.pad_value,) * len(image.mode))
        padded.paste(image, covered[:2])
        image = padded
    return np.asarray(image).reshape(image.height, image.width, len(image.mode))


def as_file(picture: Image.Image) -> bytes:
    """For the one decoder, so that a picture in memory is turned and coloured as its file would be."""
    if picture.mode in ("I", "F"):
        raise InputError(
            f"a Pillow image of mode {picture.mode} does not say which value is white",
            code="UNSUPPORTED_FORMAT",
            hint="Scale it to 8 bits, or to I;16.",
        )
    encoded = io.BytesIO()
    with _reporting_damage():
        exif, is_upright = picture.getexif(), _orientation(picture) not in _TURNS
        if picture.mode not in _PNG_MODES:
            picture = _with_true_colors(picture, "RGB")
        if is_upright and picture.mode in ("RGB", "L") and not picture.has_transparency_data:
            # Many times quicker to write and to read.
            picture.save(encoded, "BMP")
        else:
            picture.save(encoded, "PNG", compress_level=0, exif=exif)
    return encoded.getvalue()


def plain_png(image: Image.Image) -> bytes:
    image.info.clear()
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=0)
    return encoded.getvalue()


def check_image_size(size: Size, manifest: Manifest, subject: str = "the image") -> None:
    width, height = size
    for key, amount in ("max_image_side", max(size)), ("max_image_pixels", width * height):
        if amount > (limit := getattr(manifest, key)):
            raise InputError(
                f"{subject} is {width}x{height}, which is past {key} ({limit:,})",
                code="IMAGE_TOO_LARGE",
                hint=f"Scale it down, or raise {key} in the manifest.",
            )


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG":
        # Its EXIF may follow the pixels, and damage to those must not be taken for damaged EXIF.
        image.load()
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except (SyntaxError, ValueError, struct.error):
        return 1  # Viewers show such a file as it is stored.
    return orientation if isinstance(orientation, int) else 1


def _with_true_colors(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255.
        levels = np.asarray(image).astype(np.uint32)
        levels[levels == image.info.get("transparency", -1)] = 0xFFFF
        image = Image.fromarray(((levels + 128) // 257).astype(np.uint8))
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        image = _from_print_profile(image, profile)
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _from_print_profile(image: Image.Image, profile: bytes) -> Image.Image:
    from PIL import ImageCms

    target = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)), target, "CMYK", "RGB"
        )
    except (OSError, ImageCms.PyCMSError):
        return image  # Editors often leave an RGB profile in a file that they turned to CMYK.
    return transform.apply(image)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, struct.error) as error:
        raise InputError(f"the image is damaged: {error}", code="BAD_IMAGE") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"the image is past max_image_pixels: {error}", code="IMAGE_TOO_LARGE") from None


def _unsupported(content: bytes) -> InputError:
    if not content:
        return InputError("the file is empty", code="BAD_IMAGE")
    name = next((name for magic, name in _LACKING_FORMATS.items() if magic in content[:16]), None)
    return InputError(
        f"{name} images are not supported" if name else "the file is not an image",
        code="UNSUPPORTED_FORMAT",
        hint="Use JPEG, PNG, GIF, WebP or BMP.",
    )

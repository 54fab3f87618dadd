import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageOps
from support.heads import ScriptedModel, encoded
from support.models import CAT, ROOT

from mlmodelscope import InputError

PHOTO = Image.open(CAT).convert("RGB")
CROP = {"dimensions": [3, 224, 224], "resize": "center_crop", "shorter_side": 256}


@pytest.fixture
def tensor_of(tmp_path):
    def run(content, limits=None, options=None, **parameters):
        model = ScriptedModel(tmp_path, lambda tensor: [tensor], image=parameters, **(limits or {}))
        result = model.predict(content, **(options or {}))
        return result if options else result["0"]

    return run


def opened(content):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")


def usual_crop(image, resampling=Image.BILINEAR):
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    return np.asarray(image.resize((width, height), resampling).crop((left, top, left + 224, top + 224)))


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("path", [CAT, *sorted(ROOT.glob("tests/photos/*.jpg"))], ids=lambda path: path.stem)
def test_a_photo_is_within_one_level_of_the_usual_code(tensor_of, path):
    content = encoded(Image.open(path).resize((500, 375)), "JPEG", quality=90)
    mean, scale = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    ours = tensor_of(
        content, **CROP, layout="CHW", pixel_range="0-1", mean=mean.tolist(), scale=scale.tolist()
    )
    usual = (usual_crop(opened(content)) / 255 - mean) / scale
    assert (np.abs(ours.transpose(1, 2, 0) - usual) * scale * 255).max() <= 1.001


def test_a_manifest_that_says_no_more_gets_a_bilinear_stretch(tensor_of):
    expected = np.asarray(PHOTO.resize((40, 30), Image.BILINEAR))
    np.testing.assert_array_equal(tensor_of(CAT.read_bytes(), dimensions=[3, 30, 40]), expected)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_mean_is_in_rgb_order_whatever_the_tensors(tensor_of, layout):
    pixel = encoded(Image.new("RGB", (1, 1), (200, 100, 50)))
    assert tensor_of(pixel, mean=[123, 117, 104], color_mode="BGR", layout=layout).ravel().tolist() == [
        -54,
        -17,
        77,
    ]


def test_letterbox_pads_with_114(tensor_of):
    expected = np.full((64, 64, 3), 114)
    expected[10:53] = PHOTO.resize((300, 200)).resize((64, 43), Image.BILINEAR)
    content = encoded(PHOTO.resize((300, 200)))
    np.testing.assert_array_equal(tensor_of(content, dimensions=[3, 64, 64], resize="letterbox"), expected)


def test_a_region_is_cut_out_and_then_resized(tensor_of):
    regions = [[10, 20, 110, 70], [200, 0, 230, 300]]
    results = tensor_of(CAT.read_bytes(), options={"regions": regions}, dimensions=[3, 32, 32])
    assert [each["region"] for each in results] == regions
    for each in results:
        np.testing.assert_array_equal(
            each["result"]["0"], PHOTO.crop(each["region"]).resize((32, 32), Image.BILINEAR)
        )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_turned_upright(tensor_of, kind, orientation):
    content = encoded(PHOTO.resize((30, 20)), kind, exif=turned(orientation))
    np.testing.assert_array_equal(tensor_of(content), opened(content))


@pytest.fixture(scope="module")
def large():
    noise = np.random.default_rng(0).integers(-6, 7, (3001, 4003, 1), np.int16)
    return Image.fromarray((np.asarray(PHOTO.resize((4003, 3001))) + noise).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_scaled_decoding_is_close_and_exact_decoding_is_closer(tensor_of, large, orientation):
    content = encoded(large, "JPEG", quality=90, exif=turned(orientation))
    usual = usual_crop(opened(content))
    scaled, exact = (np.abs(tensor_of(content, **CROP, decode=how) - usual) for how in ("scaled", "exact"))
    assert exact.max() <= 1
    assert exact.mean() < scaled.mean() < 0.5


def palette_image(**info):
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    image.info.update(info)
    return image


@pytest.mark.parametrize(
    ("content", "color"),
    [
        (encoded(Image.new("L", (4, 4), 77), "JPEG"), (77, 77, 77)),
        (encoded(Image.new("1", (4, 4), 1)), (255, 255, 255)),
        (encoded(Image.new("I;16", (4, 4), 100 * 257)), (100, 100, 100)),
        (encoded(Image.new("CMYK", (4, 4), (0, 255, 255, 127)), "JPEG", quality=100), (128, 0, 0)),
        (encoded(Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", icc_profile=b"none"), (255, 0, 0)),
        (encoded(Image.new("RGBA", (4, 4), (255, 0, 0, 128))), (255, 127, 127)),
        (encoded(Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "WEBP", lossless=True), (255, 255, 255)),
        (encoded(Image.new("LA", (4, 4), (0, 0))), (255, 255, 255)),
        (encoded(palette_image()), (200, 100, 50)),
        (encoded(palette_image(transparency=1), "GIF"), (255, 255, 255)),
        (
            encoded(palette_image(), "GIF", save_all=True, append_images=[Image.new("RGB", (4, 4))]),
            (200, 100, 50),
        ),
        (encoded(Image.new("RGB", (4, 4), (200, 100, 50)), "BMP"), (200, 100, 50)),
        (encoded(Image.new("L", (4, 4), 77), "JPEG", exif=b"Exif\0\0not a TIFF header"), (77, 77, 77)),
    ],
    ids=lambda value: "" if isinstance(value, tuple) else value[:4].hex(),
)
def test_colours_are_converted(tensor_of, content, color):
    np.testing.assert_allclose(tensor_of(content), np.broadcast_to(color, (4, 4, 3)), atol=1)


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + chunk + struct.pack(">I", zlib.crc32(chunk)) + b"\0\0\0\0IDAT"


@pytest.mark.parametrize(
    ("size", "limits", "key"),
    [
        ((8193, 8192), {}, r"max_image_pixels \(67,108,864\)"),
        ((16385, 1), {}, r"max_image_side \(16,384\)"),
        ((11, 10), {"max_image_pixels": 100}, "max_image_pixels"),
        ((1, 11), {"max_image_side": 10}, "max_image_side"),
    ],
)
def test_limits_are_applied_to_the_header_alone(tensor_of, size, limits, key):
    with pytest.raises(InputError, match=key) as raised:
        tensor_of(png_header(*size), limits)
    assert raised.value.code == "IMAGE_TOO_LARGE"


@pytest.mark.parametrize("kind", ["JPEG", "GIF", "WEBP"])
def test_each_format_is_held_to_the_limit_and_a_manifest_can_move_it(tensor_of, kind):
    content = encoded(Image.new("RGB", (20, 10)), kind)
    assert tensor_of(content, {"max_image_pixels": 200}).shape == (10, 20, 3)
    with pytest.raises(InputError, match="max_image_pixels"):
        tensor_of(content, {"max_image_pixels": 199})


def test_a_48_megapixel_photo_is_taken(tensor_of):
    assert tensor_of(encoded(Image.new("L", (8064, 6048), 9), "JPEG"), **CROP).mean() == 9


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"", "BAD_IMAGE", "empty"),
        (CAT.read_bytes()[:9000], "BAD_IMAGE", "truncated"),
        (encoded(PHOTO)[:9000], "BAD_IMAGE", "truncated"),
        (encoded(PHOTO, "TIFF"), "UNSUPPORTED_FORMAT", "TIFF"),
        (b"\0\0\0\x18ftypheic", "UNSUPPORTED_FORMAT", "HEIC"),
        (b"RIFF\0\0\0\0WAVEfmt ", "UNSUPPORTED_FORMAT", "not an image"),
        (b"BMW, Audi and other makers", "UNSUPPORTED_FORMAT", "not an image"),
    ],
    ids=range(7),
)
def test_bad_files_get_a_named_error(tensor_of, content, code, words):
    with pytest.raises(InputError, match=words) as raised:
        tensor_of(content)
    assert raised.value.code == code


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "BMP"])
def test_damage_anywhere_gives_a_tensor_or_an_input_error(tmp_path, kind):
    model = ScriptedModel(tmp_path, lambda tensor: [tensor], max_image_pixels=100_000)
    whole = encoded(PHOTO.resize((12, 9)), kind, exif=turned(6))

    @given(st.integers(0, len(whole) - 1), st.integers(0, 255))
    def check(position, value):
        try:
            tensor = model.predict(whole[:position] + bytes([value]) + whole[position + 1 :])["0"]
        except InputError as error:
            assert error.code in ("BAD_IMAGE", "UNSUPPORTED_FORMAT", "IMAGE_TOO_LARGE")
        else:
            assert tensor.shape == (3, 8, 8)

    check()

"""Casts, quantisation and tiles, against graphs that expect them."""

import itertools
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import Image
from support.heads import encoded
from support.models import write_model

import mlmodelscope
from mlmodelscope import InputError, ModelError
from mlmodelscope.worker import conversions

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)
MEAN, SCALE = [120, 110, 100], [50, 60, 70]
IMAGE = {"dimensions": [3, 6, 8], "layout": "CHW", "mean": MEAN, "scale": SCALE}
NATURAL = ((PIXELS.astype("float32") - np.float32(MEAN)) / np.float32(SCALE)).transpose(2, 0, 1)
PER_TENSOR = {"scale": 0.02, "zero_point": 3}
PER_CHANNEL = {"scale": [0.02, 0.03, 0.015], "zero_point": [3, 100, 0], "axis": 1}
TILE = [2, 4, 4]

# From 8 tiles of 2x4x4 to 3x6x8.
UNTILE = """
    grid = Constant<value = int64[7] {-1, 2, 2, 2, 2, 4, 4}>()
    whole = Constant<value = int64[4] {-1, 4, 8, 8}>()
    starts = Constant<value = int64[2] {0, 0}>() ends = Constant<value = int64[2] {3, 6}>()
    axes = Constant<value = int64[2] {1, 2}>()
    split = Reshape(real, grid) joined = Transpose<perm = [0, 1, 4, 2, 5, 3, 6]>(split)
    filled = Reshape(joined, whole) y = Slice(filled, starts, ends, axes)"""
TO_REAL = {
    "int8": "step = Constant<value = float {0.02}>() zero = Constant<value = int8 {3}>()"
    " real = DequantizeLinear(x, step, zero)",
    "float16": "real = Cast<to = 1>(x)",
    # The sign, the exponent and the fraction, from the bits.
    "bfloat16": """
    bits = Cast<to = 1>(x) c128 = Constant<value = float {128}>() c256 = Constant<value = float {256}>()
    bias = Constant<value = float {134}>() two = Constant<value = float {2}>()
    minus = Constant<value = float {-1}>()
    fraction = Mod<fmod = 1>(bits, c128) shifted = Div(bits, c128) high = Floor(shifted)
    exponent = Mod<fmod = 1>(high, c256) above = Div(high, c256) negative = Floor(above)
    sign = Pow(minus, negative) power = Sub(exponent, bias) unit = Pow(two, power)
    digits = Add(fraction, c128) size = Mul(digits, unit) real = Mul(size, sign)""",
}


def in_tiles(tensor, tile=TILE):
    """One input's tiles, value by value."""
    starts = itertools.product(*(range(0, size, step) for size, step in zip(tensor.shape, tile, strict=True)))
    values = [
        tensor[place] if all(np.less(place, tensor.shape)) else 0
        for start in starts
        for place in (tuple(np.add(start, offset)) for offset in np.ndindex(*tile))
    ]
    return np.array(values, tensor.dtype).reshape(-1, *tile)


def onnx_quantized(tensor, dtype, scale, zero_point, axis=1):
    node = onnx.helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["y"], axis=axis)
    given = {"x": tensor, "scale": np.array(scale, "float32"), "zero": np.array(zero_point, dtype)}
    return ReferenceEvaluator(node).run(None, given)[0]


def spec(dtype, tiled, shape=(3, 6, 8), quantization=PER_TENSOR):
    return (
        {"dtype": dtype, "shape": [-1, *shape]}
        | ({"quantization": quantization} if "int" in dtype else {})
        | ({"tile": TILE} if tiled else {})
    )


def held(dtype, tiled):
    return f"{'uint16' if dtype == 'bfloat16' else dtype}[n, {'8, 2, 4, 4' if tiled else '3, 6, 8'}]"


def expecting(dtype, tiled):
    """A graph that gives the natural tensor back, by its own means."""
    body = TO_REAL[dtype] + (UNTILE if tiled else " y = Identity(real)")
    return f"({held(dtype, tiled)} x) => (float[n, 3, 6, 8] y) {{ {body} }}"


def echo(form):
    return f"({form} x) => ({form} y) {{ y = Identity(x) }}"


def rounded(dtype):
    """The natural tensor in the graph's type, and the real numbers that this stands for."""
    if dtype == "int8":
        integers = onnx_quantized(NATURAL, "int8", **PER_TENSOR)
        return integers, (integers.astype("float32") - 3) * np.float32(0.02)
    narrow = NATURAL.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    return narrow.view("uint16") if dtype == "bfloat16" else narrow, narrow.astype("float32")


def planned(model):
    steps = [step["step"] for step in model.describe()["steps"]]
    return steps[steps.index("check_inputs") + 1 : steps.index("check_outputs")]


families = pytest.mark.parametrize(
    ("dtype", "tiled"), list(itertools.product(["bfloat16", "int8", "float16"], [False, True]))
)


@families
def test_each_family_takes_images_natural_tensors_and_ready_ones(start, dtype, tiled):
    model = start(expecting(dtype, tiled), image=IMAGE, contract=[{"inputs": [spec(dtype, tiled)]}])
    assert planned(model) == ["quantize" if dtype == "int8" else "cast", *["tessellate"] * tiled, "run"]
    ready, expected = rounded(dtype)
    inputs = [encoded(Image.fromarray(PIXELS)), NATURAL, in_tiles(ready) if tiled else ready]
    for prediction in model.predict_many(inputs * 5):
        np.testing.assert_allclose(prediction.result["y"], expected, rtol=1e-6, atol=1e-30)
    with pytest.raises(InputError, match=r"(?s)float64.*ready"):
        model.predict(NATURAL.astype("float64"))


@families
def test_each_family_is_undone_on_the_way_out(start, dtype, tiled):
    contract = [{"inputs": [spec(dtype, tiled)], "outputs": [spec(dtype, tiled)]}]
    model = start(echo(held(dtype, tiled)), image=IMAGE, contract=contract)
    after_run = planned(model)[2 + tiled :]
    assert after_run == [*["detessellate"] * tiled, "dequantize" if dtype == "int8" else "cast"]
    ready, expected = rounded(dtype)
    result = model.predict(in_tiles(ready) if tiled else ready)["y"]
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize(
    ("dtype", "quantization", "color_mode"),
    [("uint8", PER_CHANNEL, "BGR"), ("int8", PER_CHANNEL, "RGB"), ("uint8", PER_TENSOR, "BGR")],
)
def test_pixels_are_quantised_as_onnx_does_it(start, layout, dtype, quantization, color_mode):
    natural = NATURAL[::-1] if color_mode == "BGR" else NATURAL
    if layout == "HWC":
        natural, quantization = natural.transpose(1, 2, 0), quantization | {"axis": 3}
    declared = spec(dtype, False, natural.shape, quantization)
    model = start(
        echo(f"{dtype}[n, {', '.join(map(str, natural.shape))}]"),
        image=IMAGE | {"layout": layout, "color_mode": color_mode},
        contract=[{"inputs": [declared], "outputs": [declared]}],
        output={"type": "raw", "parameters": {"element_type": dtype}},
    )
    expected = onnx_quantized(natural[None], dtype, **quantization)[0]
    for given in encoded(Image.fromarray(PIXELS)), natural:
        np.testing.assert_array_equal(model.predict(given)["y"], expected, strict=True)


@pytest.mark.parametrize("seed", range(20))
def test_conversions_agree_with_independent_ones(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 7, random.integers(1, 4)).tolist()
    tile, axis = random.integers(1, 5, len(shape)).tolist(), int(random.integers(len(shape))) + 1
    # Eighths fall on the halves, where rounding rules differ.
    tensor = (random.integers(-400, 400, (2, *shape)) / 8).astype("float32")
    tiles = conversions.tessellate(tensor, tile)
    np.testing.assert_array_equal(tiles.ravel(), np.ravel([in_tiles(each, tile) for each in tensor]))
    np.testing.assert_array_equal(conversions.detessellate(tiles, tile, shape), tensor)
    scale, zero_point = random.choice([0.25, 0.3], shape[axis - 1]), random.integers(-9, 9, shape[axis - 1])
    quantization = {"scale": scale, "zero_point": zero_point, "axis": axis}
    integers = conversions.quantize(tensor, quantization, "int8")
    np.testing.assert_array_equal(integers, onnx_quantized(tensor, "int8", **quantization))
    error = np.abs(conversions.dequantize(integers, quantization) - tensor)
    assert error[np.abs(tensor) < 25].max(initial=0) < 0.151
    numbers = (random.integers(0, 1 << 17, 5000, np.uint32) << 15).view("float32")
    with np.errstate(invalid="ignore"):
        expected = numbers.astype(ml_dtypes.bfloat16).astype("float32")
    np.testing.assert_array_equal(conversions.from_bfloat16(conversions.to_bfloat16(numbers)), expected)


def test_a_float16_graph_is_cast_for_only_when_the_manifest_says_float32(start):
    graph = echo("float16[n, 2]")
    assert planned(start(graph)) == ["run"]
    model = start(graph, inputs=[{"type": "raw", "parameters": {"element_type": "float32"}}])
    assert model.predict(np.float32([0.1, 2]))["y"].tolist() == [0.0999755859375, 2]
    with pytest.raises(InputError, match="too large for float16"):
        model.predict(np.float32([1e6, 2]))


@pytest.mark.parametrize("tiled", [False, True])
def test_a_graph_whose_own_type_is_bfloat16(warm, tmp_path, tiled):
    form = held("bfloat16", tiled).replace("uint16", "bfloat16")
    body = "real = Cast<to = 1>(x) same = Cast<to = 16>(real)" + (UNTILE if tiled else " y = Identity(real)")
    graph = f"({form} x) => (float[n, 3, 6, 8] y, {form} same) {{ {body} }}"
    contract = [{"inputs": [spec("bfloat16", True)], "outputs": [spec("bfloat16", True) | {"name": "same"}]}]
    manifest = write_model(tmp_path, graph, image=IMAGE, contract=contract if tiled else [])
    model = onnx.load(tmp_path / "graph.onnx")
    model.ir_version, model.opset_import[0].version = 7, 13
    onnx.save(model, tmp_path / "graph.onnx")
    with mlmodelscope.load(manifest) as loaded:
        result = loaded.predict(Image.fromarray(PIXELS))
    for name in "y", "same":
        np.testing.assert_array_equal(result[name], rounded("bfloat16")[1], strict=True)


def test_hooks_see_natural_tensors(start):
    contract = [{"inputs": [spec("int8", True)], "outputs": [spec("int8", True)]}]
    hook = "def postprocess(ctx, data): return ctx.graphs['main'](data[0] / 2)[0]"
    result = start(echo(held("int8", True)), contract=contract, postprocess=hook).predict(NATURAL)
    np.testing.assert_allclose(result, rounded("int8")[1] / 2, atol=0.011)


def test_a_tiled_head_is_decoded_in_the_frame_of_a_ready_tensor(start):
    contract = [{"inputs": [spec("int8", True)], "outputs": [spec("int8", True)]}]
    model = start(
        echo(held("int8", True)), image=IMAGE, contract=contract, output={"type": "semanticsegment"}
    )
    ready, _ = rounded("int8")
    mask = mlmodelscope.raster_to_array(model.predict(in_tiles(ready))["mask"])
    np.testing.assert_array_equal(mask, ready.argmax(axis=0))


@pytest.mark.parametrize(
    ("form", "declared", "image", "words"),
    [
        ("int8[n, 7, 2, 4, 4]", spec("int8", True), IMAGE, "8 tiles"),
        ("int8[n, 8, 4, 4, 2]", spec("int8", True), IMAGE, "declared in tiles"),
        ("float[n, 3, 6, 8]", {"quantization": PER_TENSOR}, IMAGE, "declared quantised"),
        ("int8[n, 3, 6, 8]", {"quantization": PER_CHANNEL | {"axis": 2}}, IMAGE, "3 channels on axis 2"),
        ("int8[n, 3, 6, 8]", {"quantization": {"scale": 1, "zero_point": 128}}, IMAGE, "zero_point"),
        ("int8[n, 3, 6, 8]", spec("int8", False), {"layout": "CHW"}, "quantised for -2.62 to 2.48"),
        ("int8[n, 3, 6, 8]", {}, IMAGE, "the graph has int8"),
    ],
)
def test_a_route_that_cannot_be_right_is_refused_at_load(start, form, declared, image, words):
    with pytest.raises(ModelError, match=words) as raised:
        start(echo(form), image=image, contract=[{"inputs": [declared]}])
    assert raised.value.code == "SCHEMA_MISMATCH"


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"tile": TILE}, "untiled `shape`"),
        ({"quantization": {"scale": [1, 2]}}, "needs an `axis`"),
        ({"quantization": {"scale": 0}}, "scale"),
    ],
)
def test_validation_finds_a_misdescribed_tensor(cli, tmp_path, declared, words):
    manifest = write_model(tmp_path, contract=[{"inputs": [declared]}])
    (report,) = json.loads(cli("validate", manifest, "--json", expect=1).stdout)
    assert any(words in each["message"] for each in report["findings"] if each["level"] == "error"), report


def test_the_commands_show_and_follow_the_route(runtime, cli, tmp_path):
    contract = [{"inputs": [spec("int8", True)]}]
    manifest = write_model(tmp_path, expecting("int8", True), image=IMAGE, contract=contract)
    shown = cli("inspect", manifest, "--runtime", runtime).stdout
    for words in "or ready    x int8[n, 8, 2, 4, 4]", "in tiles of [2, 4, 4]", "quantize", "tessellate":
        assert words in shown
    Image.fromarray(PIXELS).save(tmp_path / "noise.png")
    printed = cli("predict", manifest, tmp_path / "noise.png", "--json", "--runtime", runtime).stdout
    np.testing.assert_allclose(json.loads(printed)["result"]["y"], rounded("int8")[1], rtol=1e-6)


@pytest.mark.slow
def test_a_quantised_litert_model_takes_a_picture(native):
    made = native("LiteRT", format="int8")
    pixels = RANDOM.integers(0, 256, (32, 32, 3), np.uint8)
    inputs = [{"type": "image", "parameters": {"dimensions": [3, 32, 32], "mean": 128, "scale": 64}}]
    with mlmodelscope.load(made.manifest(inputs=inputs)) as model:
        assert planned(model) == ["quantize", "run", "dequantize", "dequantize"]
        contract, scores = (
            model.describe()["model_contract"],
            model.predict(Image.fromarray(pixels))["scores"],
        )
    given, (back,) = contract["inputs"][0], (each for each in contract["outputs"] if each["name"] == "scores")
    integers = onnx_quantized((pixels - np.float32(128)) / 64, "int8", **given["quantization"])
    (answer,) = made.answers([integers])
    expected = (answer.astype(int) - back["quantization"]["zero_point"]) * back["quantization"]["scale"]
    np.testing.assert_allclose(scores, expected, rtol=1e-6)
    wrong = [{"inputs": [{"quantization": {"scale": 0.5}}]}]
    with pytest.raises(ModelError, match="declared with scale"):
        mlmodelscope.load(made.manifest(inputs=inputs, contract=wrong))

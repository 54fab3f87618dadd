"""What is particular to each format, against its framework's own answers."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support.models import CAT
from support.native_models import SCRIPTS

import mlmodelscope

pytestmark = pytest.mark.slow

IMAGENET_CATS = range(281, 286)
RESNET_18 = """
name: resnet-18
framework: {name: PyTorch, version: latest}
inputs:
  - type: image
    parameters:
      layout: CHW
      dimensions: [3, 224, 224]
      mean: [123.675, 116.28, 103.53]
      scale: [58.395, 57.12, 57.375]
outputs: [{type: classification}]
model: {graph_path: "hf://timm/resnet18.a1_in1k/model.safetensors"}
requirements: [safetensors]
load: |
  import safetensors.torch, torchvision
  def load(ctx):
      model = torchvision.models.resnet18()
      model.load_state_dict(safetensors.torch.load_file(ctx.files["graph"]))
      return model
"""


def answer(made, image, **keys):
    with mlmodelscope.load(made.manifest(**keys), trust_code=True) as model:
        return model.predict(image)


def assert_agrees(made, images, **keys):
    with mlmodelscope.load(made.manifest(**keys), trust_code=True) as model:
        for image, expected in zip(images, made.answers(images), strict=True):
            np.testing.assert_allclose(made.scores(model.predict(image)), expected, rtol=1e-4, atol=1e-5)


def named(key, *layers):
    return [{"type": "raw", "parameters": {key: layer}} for layer in layers]


@pytest.mark.parametrize("version", ["1.14.0", None])
def test_a_saved_model(native, version):
    made = native("TensorFlow", version, "saved")
    assert_agrees(made, [made.image(), made.image(20)])


def test_tensorflow_gives_the_layers_named_in_their_order(native):
    made = native("TensorFlow", "1.14.0")
    hook = "def postprocess(ctx, data): return [[output.shape[1] for output in data]]"
    keys = {"inputs": named("input_layer", "data:0"), "postprocess": hook}
    assert answer(made, made.image(), outputs=named("output_layer", "features", "scores"), **keys) == [16, 5]
    with pytest.raises(mlmodelscope.ModelError, match="no tensor named 'score'; it has scores") as raised:
        answer(made, made.image(), outputs=named("output_layer", "score"))
    assert raised.value.code == "SCHEMA_MISMATCH"


def test_mxnet_checks_the_input_layer_and_names_missing_params(native):
    made = native("MXNet")
    assert_agrees(made, [made.image()], inputs=named("input_layer", "0"))
    with pytest.raises(mlmodelscope.ModelError, match="'image', but the model takes data"):
        answer(made, made.image(), inputs=named("input_layer", "image"))
    with pytest.raises(mlmodelscope.ModelError, match="conv0_weight"):
        answer(made, made.image(), model={"graph_path": made.graph.name})


def test_an_exported_program(native):
    made = native("PyTorch", format="exported")
    assert_agrees(made, [made.image(), made.image(48)])


def test_a_script_saved_in_training_mode_is_put_in_inference_mode(native):
    made = native("PyTorch", "1.8.1", "scripted", training=True)
    assert_agrees(made, [made.image(), made.image()])


@pytest.mark.parametrize(("version", "format"), [("1.8.1", "traced"), (None, "exported")])
def test_training_mode_that_cannot_be_undone_is_refused(native, version, format):
    made = native("PyTorch", version, format, training=True)
    with pytest.raises(mlmodelscope.ModelError, match="in training mode"):
        answer(made, made.image())


def test_a_scripts_tensors_go_by_their_names(native):
    made = native("PyTorch", "1.8.1", "two-inputs")
    keys = {"inputs": named("input_layer", "right", "left"), "outputs": named("output_layer", "difference")}
    result = answer(made, {"left": [5.0], "right": [2.0]}, **keys)
    assert {name: list(values) for name, values in result.items()} == {"difference": [3]}


class Tripwire:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return self.mark.touch, ()


@pytest.mark.parametrize("format", ["state", "safetensors"])
def test_weights_run_through_the_load_hook_that_init_drafts(native, cli, format):
    made = native("PyTorch", format=format, training=True)
    with pytest.raises(mlmodelscope.ModelError, match="need a `load` hook"):
        answer(made, made.image())
    draft = cli("init", made.graph, "--preset=imagenet").stdout
    build = (
        f"import sys, types; sys.path.append({str(SCRIPTS)!r}); from torch_network import network; "
        f"model = network(types.SimpleNamespace(**{vars(made.plan)}))"
    )
    assert draft.count("FILL_IN") == 1
    manifest = made.folder / "drafted.yml"
    manifest.write_text(draft.replace("model = FILL_IN", build))
    image = made.image(224)
    with mlmodelscope.load(manifest, trust_code=True) as model:
        result = model.predict(image, raw=True)
    np.testing.assert_allclose(made.scores(result), made.answers([image])[0], rtol=1e-4, atol=1e-5)


def test_pretrained_weights_know_a_cat(warm_cache, tmp_path):
    (tmp_path / "resnet.yml").write_text(RESNET_18)
    with mlmodelscope.load(tmp_path / "resnet.yml", trust_code=True) as model:
        assert model.predict(CAT)[0]["index"] in IMAGENET_CATS


def test_a_pickle_is_never_run(native):
    made = native("PyTorch", "1.8.1")
    made.graph.write_bytes(pickle.dumps(Tripwire(made.folder / "ran")))
    with pytest.raises(mlmodelscope.ModelError, match="neither TorchScript nor"):
        answer(made, made.image())
    assert "weights_only=True" in mlmodelscope.init(made.graph)
    assert not (made.folder / "ran").exists()


def test_executorch_holds_calls_to_its_metadata(native):
    made = native("ExecuTorch")
    with pytest.raises(mlmodelscope.InputError, match="32"):
        answer(made, made.image(16))
    hook = "import numpy\ndef postprocess(ctx, data): return ctx.graphs['double'](numpy.ones(3, 'float32'))"
    assert list(answer(made, made.image(), postprocess=hook)) == [2, 2, 2]


def test_executorch_takes_free_sizes_from_its_own_schema(native):
    made = native("ExecuTorch", format="dynamic")
    images = [made.image(seed=seed) for seed in range(3)]
    with mlmodelscope.load(made.manifest()) as model:
        result = model.predict(np.stack(images))
        np.testing.assert_allclose(result["scores"], made.answers(images), rtol=1e-4, atol=1e-5)
        with pytest.raises(mlmodelscope.InputError):
            model.predict(np.stack(images * 2))


def test_litert_quantises_and_dequantises_with_the_files_parameters(native):
    exact, quantised = native("LiteRT"), native("LiteRT", format="int8")
    image = exact.image()
    (expected,) = exact.answers([image])
    scores = quantised.scores(answer(quantised, image, inputs=named("element_type", "float32")))
    assert np.abs(scores - expected).max() < 0.05 * np.ptp(expected)
    integers = np.clip(image * 40, -128, 127).astype("int8")
    scores = quantised.scores(answer(quantised, integers, outputs=named("element_type", "int8")))
    assert scores.tolist() == quantised.answers([integers])[0].tolist()
    with pytest.raises(mlmodelscope.InputError, match="int8"):
        answer(quantised, image)


def test_openvino_is_exact_unless_the_manifest_asks_for_bf16(native):
    made = native("OpenVINO")
    image = made.image()
    (expected,) = made.answers([image])
    np.testing.assert_allclose(
        made.scores(answer(made, image, model={"graph_path": "source.onnx"})), expected, atol=1e-5
    )
    lowered = made.scores(answer(made, image, framework={"precision": "bf16"}))
    np.testing.assert_allclose(lowered, expected, atol=0.05)
    if any("avx512_bf16" in path.read_text() for path in Path("/proc").glob("cpuinfo")):
        assert np.abs(lowered - expected).max() > 1e-4


@pytest.mark.parametrize(
    ("framework", "format", "executes"),
    [
        ("MXNet", "symbol", True),
        ("TensorFlow", "frozen", True),
        ("TensorFlow", "saved", True),
        ("PyTorch", "traced", True),
        ("PyTorch", "exported", True),
        ("ExecuTorch", "static", False),
        ("LiteRT", "float", False),
        ("OpenVINO", "ir", False),
    ],
)
def test_init_drafts_a_manifest_that_runs(native, cli, framework, format, executes):
    has_softmax = format in ("symbol", "frozen", "float")
    made = native(framework, format=format, side=224, output="all_scores", softmax=has_softmax)
    manifest = made.folder / "drafted.yml"
    drafting = ("init", made.graph, "--preset=imagenet", "--output", manifest)
    if executes:
        assert "--trust-code" in cli(*drafting, expect=1).stderr
        cli("trust", made.folder)
    cli(*drafting)
    assert f"probabilities_transform: {'none' if has_softmax else 'softmax'}" in manifest.read_text()
    image = made.image()
    with mlmodelscope.load(manifest, runtime="local") as model:
        result = model.predict(image, raw=True)
    np.testing.assert_allclose(made.scores(result), made.answers([image])[0], rtol=1e-4, atol=1e-5)

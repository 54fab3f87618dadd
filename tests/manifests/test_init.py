import hashlib
import json

import numpy as np
import onnx
import pytest
import yaml
from PIL import Image
from support.models import DOUBLE, write_graph
from support.texts import IDS_AND_MASK, TOKEN_VECTORS, VECTORS, tokenizer

from mlmodelscope.api.authoring import init, validate
from mlmodelscope.errors import ModelscopeError

pytestmark = pytest.mark.usefixtures("warm")

MEANS = "ReduceMean<axes = [2, 3], keepdims = 0>"
LOGITS = f"(float[n, 3, 32, 32] x) => (float[n, 3] y) {{ y = {MEANS}(x) }}"
PROBABILITIES = (
    f"(float[n, 3, h, w] x) => (float[n, 3] y) {{ m = {MEANS}(x) s = Softmax<axis = 1>(m) y = Identity(s) }}"
)


def errors(path):
    return [finding for finding in validate(path)[0].findings if finding.level == "error"]


def test_a_draft_holds_the_graphs_facts_and_fails_until_the_rest_is_filled_in(cli, tmp_path):
    write_graph(tmp_path / "net.onnx", LOGITS)
    finished = cli("init", "net.onnx", cwd=tmp_path)
    draft = yaml.safe_load(finished.stdout)
    taken = draft["inputs"][0]["parameters"]
    assert (draft["name"], draft["framework"]["name"]) == ("net", "Onnxruntime")
    assert (taken["input_layer"], taken["layout"], taken["dimensions"]) == ("x", "CHW", [3, 32, 32])
    assert draft["outputs"][0]["parameters"]["dimensions"] == [-1, 3]
    assert (
        draft["model"]["graph_checksum"] == hashlib.sha256((tmp_path / "net.onnx").read_bytes()).hexdigest()
    )
    assert "FILL_IN" in finished.stderr
    (tmp_path / "net.yml").write_text(finished.stdout)
    assert [(each.code, each.message.split("`")[1]) for each in errors(tmp_path / "net.yml")] == [
        ("NOT_FILLED_IN", key)
        for key in ("color_mode", "resize", "pixel_range", "mean", "scale", "type", "probabilities_transform")
    ]


@pytest.mark.parametrize("graph", [LOGITS, PROBABILITIES], ids=["logits", "probabilities"])
def test_the_preset_gives_a_manifest_that_predicts_with_one_softmax(cli, tmp_path, graph):
    (tmp_path / "mes modèles").mkdir()
    write_graph(tmp_path / "mes modèles/a: b #1.onnx", graph)
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    (tmp_path / "out").mkdir()
    Image.new("RGB", (300, 260), (200, 100, 50)).save(tmp_path / "brown.png")
    arguments = ("mes modèles/a: b #1.onnx", "--preset=imagenet", "--labels=labels.txt", "--output=out/m.yml")
    cli("init", *arguments, cwd=tmp_path)

    best = json.loads(cli("predict", tmp_path / "out/m.yml", tmp_path / "brown.png", "--json").stdout)[
        "result"
    ][0]

    exponentials = np.exp((np.array([200, 100, 50]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    assert best["label"] == "red"
    assert best["probability"] == pytest.approx(exponentials[0] / exponentials.sum(), abs=1e-3)
    assert "FILE_EXISTS" in cli("init", *arguments, cwd=tmp_path, expect=1).stderr


@pytest.mark.parametrize(
    ("shape", "layout", "dimensions"),
    [
        ("1, 20, 30, 3", "HWC", [3, 20, 30]),
        ("n, 1, h, w", "CHW", [1, "FILL_IN", "FILL_IN"]),
        ("n, 3, 8, 3", "FILL_IN", ["FILL_IN"] * 3),
    ],
)
def test_an_images_layout_is_written_only_where_the_shape_decides_it(tmp_path, shape, layout, dimensions):
    write_graph(tmp_path / "m.onnx", f"(uint8[{shape}] x) => (uint8[{shape}] y) {{ y = Identity(x) }}")
    taken = yaml.safe_load(init(tmp_path / "m.onnx"))["inputs"][0]["parameters"]
    assert (taken["layout"], taken["dimensions"], taken["element_type"]) == (layout, dimensions, "uint8")
    assert "mean" not in taken


def test_a_tensor_model_with_external_data_needs_nothing_filled_in(cli, tmp_path):
    write_graph(
        tmp_path / "m.onnx", "(int64[n, 300] a, int64[n, 300] b) => (int64[n, 300] y) { y = Add(a, w) }"
    )
    model = onnx.load(tmp_path / "m.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(300), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    np.savez(tmp_path / "in.npz", a=np.ones(300, np.int64), b=np.ones(300, np.int64))

    init(tmp_path / "m.onnx", output=tmp_path / "m.yml")

    result = json.loads(cli("predict", tmp_path / "m.yml", tmp_path / "in.npz", "--json").stdout)["result"]
    assert result == {"y": list(range(1, 301))}


@pytest.mark.parametrize(
    ("name", "options", "code"),
    [
        ("double.onnx", {"preset": "imagenet"}, "PRESET_MISMATCH"),
        ("double.onnx", {"labels": "absent.txt"}, "UNREADABLE_INPUT"),
        ("double.onnx", {"tokenizer": __file__}, "BAD_TOKENIZER"),
        ("absent.onnx", {}, "UNREADABLE_INPUT"),
        ("notes.txt", {}, "UNSUPPORTED_FORMAT"),
        ("junk.onnx", {}, "MODEL_LOAD_FAILED"),
    ],
)
def test_what_cannot_be_drafted_is_named_and_writes_nothing(tmp_path, name, options, code):
    write_graph(tmp_path / "double.onnx", DOUBLE)
    (tmp_path / "junk.onnx").write_bytes(b"not a graph")
    with pytest.raises(ModelscopeError) as raised:
        init(tmp_path / name, output=tmp_path / "m.yml", **options)
    assert raised.value.code == code
    assert not (tmp_path / "m.yml").exists()


SUMS = f"({IDS_AND_MASK}) => (float[n, 2] y) {{ {VECTORS} y = ReduceSum<axes = [1], keepdims = 0>(vectors) }}"
STEPS = [{"type": f"sentence_transformers.models.{name}"} for name in ("Transformer", "Pooling", "Normalize")]
ENCODER = {
    "modules.json": STEPS,
    "1_Pooling/config.json": {"pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": True},
    "sentence_bert_config.json": {"max_seq_length": 8},
    "tokenizer_config.json": {"model_max_length": 512},
}
CONFIG = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "ids", "1": "count"}}
CLASSIFIER = {"config.json": CONFIG, "tokenizer_config.json": {"model_max_length": 8}}


def draft_from_hub_folder(folder, graph, files):
    for name, content in ({"tokenizer.json": tokenizer(), "onnx/model.onnx": None} | files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    write_graph(folder / "onnx/model.onnx", graph)
    return yaml.safe_load(init(folder / "onnx/model.onnx", output=folder / "m.yml"))


def test_an_encoder_is_pooled_as_its_own_files_say(cli, tmp_path):
    draft = draft_from_hub_folder(tmp_path, TOKEN_VECTORS, ENCODER)
    result = json.loads(cli("predict", tmp_path / "m.yml", "--text", "good film", "--json").stdout)["result"]
    assert result["embedding"] == pytest.approx(np.array([6, 1]) / 37**0.5)
    assert (draft["name"], draft["inputs"][0]["parameters"]["max_tokens"]) == (tmp_path.name, 8)


def test_a_text_classifier_gets_its_configs_labels_and_softmax(cli, tmp_path):
    draft_from_hub_folder(tmp_path, SUMS, CLASSIFIER)
    best = json.loads(cli("predict", tmp_path / "m.yml", "--text", "good", "--json").stdout)["result"][0]
    assert (best["label"], best["probability"]) == ("ids", pytest.approx(1 / (1 + np.exp(3 - 7))))


@pytest.mark.parametrize(
    ("graph", "files", "asked"),
    [
        (
            TOKEN_VECTORS,
            {"tokenizer_config.json": {"model_max_length": 10**30}},
            "max_tokens type pooling normalize",
        ),
        (
            TOKEN_VECTORS,
            ENCODER | {"modules.json": [*STEPS[:2], {"type": "Dense"}]},
            "type pooling normalize",
        ),
        (
            SUMS,
            CLASSIFIER | {"config.json": CONFIG | {"problem_type": "regression"}},
            "type probabilities_transform",
        ),
        (SUMS.replace("[n, l]", "[n, 16]"), {"config.json": CONFIG}, ""),
    ],
    ids=["bare", "dense", "regression", "fixed"],
)
def test_what_no_file_states_about_a_text_model_is_asked(tmp_path, graph, files, asked):
    draft_from_hub_folder(tmp_path, graph, files)
    assert [each.message.split("`")[1] for each in errors(tmp_path / "m.yml")] == asked.split()

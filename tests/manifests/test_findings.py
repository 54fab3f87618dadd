import pickle

import pytest
from support.manifest_texts import CLEAN, MD5, codes, findings, load, manifest

from mlmodelscope.errors import ManifestError

GRAPH = "  graph_path: http://127.0.0.1/tiny.onnx\n"
MXNET = ("Onnxruntime", "MXNet")


def containers(cpu, gpu):
    return f"container:\n  amd64:\n    cpu: {cpu}\n    gpu: {gpu}"


# Each case: the manifest, its one finding's code, what that line holds, and what the finding must say.
ERRORS = [
    (manifest("preproces: auto"), "MISSPELT_KEY", "preproces", "did you mean `preprocess`?"),
    (manifest("Preprocess: auto"), "MISSPELT_KEY", "Preprocess", "`preprocess`"),
    (manifest("laod: x"), "MISSPELT_KEY", "laod", "`load`"),
    (manifest(swap=("framework", "framwork")), "MISSPELT_KEY", "framwork", "`framework`"),
    (manifest(swap=("inputs", "input")), "MISSPELT_KEY", "input:", "`inputs`"),
    (manifest(swap=("    parameters", "    params")), "UNKNOWN_KEY", "params", "`parameters`"),
    (manifest(files="weights: w.bin"), "MISSPELT_KEY", "weights", "`weights_"),
    (manifest(files="weights-path: w.bin"), "MISSPELT_KEY", "weights-path", "`weights_path`"),
    (manifest(inputs="maen: 3"), "MISSPELT_KEY", "maen", "`mean`"),
    (manifest(output="probailities_layer: 0"), "MISSPELT_KEY", "probailities", "`probabilities_layer`"),
    (manifest(inputs="flip: true"), "UNKNOWN_KEY", "flip", "`dimensions`"),
    (manifest(inputs="x-flip: true"), "UNKNOWN_KEY", "flip", "not a known key"),
    (manifest("mean: 128"), "MISPLACED_KEY", "mean", "under `inputs[].parameters`"),
    (manifest(files="preprocess: auto"), "MISPLACED_KEY", "preprocess", "at the top level"),
    (manifest(output="mean: 3"), "MISPLACED_KEY", "mean", "inputs[].parameters"),
    (
        manifest(files="graph_path: b.onnx"),
        "CONFLICTING_KEY",
        "b.onnx",
        "line 18 repeats `graph_path` on line 16",
    ),
    (manifest(inputs="scale: 2\nstd: 3"), "CONFLICTING_KEY", "std", "`scale` on line 11"),
    (manifest("outputs: [{type: raw}]"), "CONFLICTING_KEY", "outputs", "`output` on line 11"),
    (
        manifest(output="features_url: a", files="features_path: b"),
        "CONFLICTING_KEY",
        "features_url",
        "line 19",
    ),
    (manifest(swap=("float32", "float32s")), "UNKNOWN_VALUE", "float32s", "did you mean `float32`?"),
    (manifest(inputs="layout: NCHW"), "UNKNOWN_VALUE", "NCHW", "did you mean `CHW`?"),
    (manifest(swap=("classification", "clasification")), "UNKNOWN_OUTPUT_TYPE", "clasif", "`classification`"),
    (manifest(swap=("^1.17", ">=1.2")), "UNQUOTED_RANGE", ">=1.2", '">=1.2"'),
    (manifest(swap=("^1.17", ">1.2")), "UNQUOTED_RANGE", ">1.2", '">1.2"'),
    (manifest(swap=("^1.17", "*")), "UNQUOTED_RANGE", "*", '"*"'),
    (manifest(swap=("^1.17", "!=1.2")), "UNQUOTED_RANGE", "!=1.2", '"!=1.2"'),
    (manifest(swap=("^1.17", ">1")), "UNQUOTED_RANGE", ">1", "quotes"),
    (manifest(swap=("^1.17", "newest")), "BAD_RANGE", "newest", "npm"),
    (manifest(swap=("^1.17", "")), "MISSING_KEY", "version", "empty in `framework`"),
    (manifest(swap=("1.0", "one")), "BAD_VERSION", "one", "not a version"),
    (manifest(swap=("Tiny", "../up")), "BAD_NAME", "../up", "`/`"),
    (manifest(swap=("name: Tiny\n", "")), "MISSING_KEY", "version", "`name` is missing"),
    (manifest(inputs="mean: [0.485, 0.456, 0.406]"), "MEAN_UNITS", "0.485", "pixel_range: 0-1"),
    (manifest(inputs="mean: 128\npixel_range: 0-1"), "MEAN_UNITS", "128", "0-255"),
    (manifest(inputs="mean: [1, 2]\npixel_range: 0-255"), "BAD_VALUE", "mean", "2 values"),
    (manifest(inputs="mean: 123, 117, 104"), "WRONG_TYPE", "mean", "brackets"),
    (manifest(inputs="mean: {r: 1}"), "WRONG_TYPE", "mean", "a number"),
    (manifest(inputs="mean: .nan"), "WRONG_TYPE", "mean", "a number"),
    (manifest(inputs="mean: inf"), "BAD_VALUE", "mean", "finite"),
    (manifest(inputs="scale: 1/255"), "WRONG_TYPE", "scale", "a number"),
    (manifest(inputs="scale: [1, 0, 1]"), "BAD_VALUE", "scale", "by 0"),
    (manifest(inputs="scale: 2\nelement_type: uint8"), "BAD_VALUE", "scale", "uint8"),
    (manifest(inputs="shorter_side: 9"), "UNUSED_KEY", "shorter_side", "center_crop"),
    (manifest(inputs="mean: FILL_IN"), "NOT_FILLED_IN", "mean", "replace FILL_IN"),
    (manifest(swap=("[3, 8, 6]", "[8, 6, 3]")), "BAD_DIMENSIONS", "dimensions", "did you mean [3, 8, 6]?"),
    (manifest(swap=("[3, 8, 6]", "[1, 8, 6, 3]")), "BAD_DIMENSIONS", "dimensions", "[3, 8, 6]?"),
    (manifest(swap=("[3, 8, 6]", "[8, 6]")), "BAD_DIMENSIONS", "dimensions", "[3, 8, 6]?"),
    (manifest(swap=("[3, 8, 6]", "[640, 360, 4]")), "BAD_DIMENSIONS", "dimensions", "channels"),
    (manifest(swap=("[3, 8, 6]", "[3, 99999, 6]")), "BAD_DIMENSIONS", "dimensions", "max_image_side"),
    (manifest(swap=("[3, 8, 6]", "[3, ~, 6]")), "WRONG_TYPE", "dimensions", "empty"),
    (manifest(output="xmin_index: 0", swap=("classification", "boundingbox")), "BAD_VALUE", "xmin", "same"),
    (manifest(swap=(MD5, "abc")), "BAD_CHECKSUM", "abc", "SHA-256"),
    (manifest(swap=("http://127.0.0.1/tiny.onnx", "hf://x")), "BAD_URL", "hf://x", "OWNER/REPO"),
    (manifest(files="is_archive: maybe"), "WRONG_TYPE", "maybe", "`true` or `false`"),
    (manifest("max_batch: 0"), "BAD_VALUE", "max_batch", "greater than 0"),
    (manifest(swap=("  name: Onnx", "\tname: Onnx")), "YAML_SYNTAX", "Onnx", "tabs"),
    (manifest(swap=("license: ", "license:\xa0")), "YAML_SYNTAX", "inputs", "line 6 has a no-break space"),
    (manifest("\xa0\xa0weights_path: w"), "YAML_SYNTAX", "weights_path", "no-break space"),
    (f"```yaml\n{CLEAN}```", "YAML_SYNTAX", "```", "Markdown"),
    (manifest("description: one: two"), "YAML_SYNTAX", "one: two", "quotes"),
    (manifest("description: !!python/object/apply:os.getcwd []"), "YAML_SYNTAX", "python", "tag"),
    (manifest("---\nname: Second"), "SEVERAL_DOCUMENTS", "Second", "a file"),
    (manifest(inputs="scale: 58\npixel_range: 0-1"), "SCALE_UNITS", "scale", "0-1 units"),
    (manifest(inputs="mean: 5", swap=("type: image", "type: raw")), "UNUSED_KEY", "mean", "`type: image`"),
    (
        manifest(output="probabilities_transform: softmax", swap=("classification", "raw")),
        "UNUSED_KEY",
        "softmax",
        "classification",
    ),
    (manifest(swap=("type: image", "type: image\n    flip: true")), "UNKNOWN_KEY", "flip", "`parameters`"),
    (manifest(swap=("output:", "output:\n  name: logits")), "UNKNOWN_KEY", "logits", "`parameters`"),
    (manifest("attributes:\n  hooks: hooks.py"), "MISPLACED_KEY", "hooks", "top level"),
    (manifest("attributes:\n  load: 'def load(ctx): pass'"), "MISPLACED_KEY", "load", "top level"),
]
WARNINGS = [
    (manifest(containers("a/b:amd64-gpu", "a/b:amd64-cpu")), "SWAPPED_IMAGES", "cpu: a", "swapped"),
    (manifest(containers("a/carml-caffe:1", "a/carml-caffe:2"), swap=MXNET), "FOREIGN_IMAGE", "cpu", "caffe"),
    (
        manifest(containers("a/carml-caffe", "a/b"), swap=("Onnxruntime", "Caffe2")),
        "FOREIGN_IMAGE",
        "cpu",
        "Caffe2",
    ),
    (manifest(containers("a/MLModelScope:x", "a/b")), "BAD_IMAGE_NAME", "MLModelScope", "lower case"),
    (manifest(swap=(MD5, "")), "NO_CHECKSUM", "graph_checksum", "SHA-256"),
    (manifest(output="features_url: http://127.0.0.1/l"), "NO_CHECKSUM", "features_url", "features_checksum"),
    (manifest(swap=("Onnxruntime", "ONNX Runtime")), "UNKNOWN_FRAMEWORK", "ONNX", "`onnxruntime`"),
    (manifest("reference: [a]"), "MISSPELT_KEY", "reference", "`references`"),
    (manifest("attributes:\n  hidden: true"), "STRAY_KEY", "hidden", "top level"),
    (manifest(files="onnx_url: x"), "STRAY_KEY", "onnx_url", "ignored"),
    (manifest(files="onnx_checksum: x"), "STRAY_KEY", "onnx_checksum", "ignored"),
    (manifest(files="model_type: onnx"), "STRAY_KEY", "model_type", "ignored"),
    (manifest("author: someone"), "STRAY_KEY", "author", "attributes"),
    (
        manifest(swap=("^1.17\n", "^1.17\n  container: {amd64: {cpu: a}}\n")),
        "STRAY_KEY",
        "container",
        "ignored",
    ),
    (manifest(files="is_archive: false\nis_archive: false"), "DUPLICATE_KEY", "is_archive", "line 18"),
    (manifest(swap=(GRAPH, "  graph_path:\n")), "NO_MODEL_FILE", "graph_path", "no file"),
    (manifest(swap=[("graph_", "weights_")] * 2), "NO_GRAPH", "model", "graph_path"),
    (manifest(swap=("http:", "gs:")), "UNKNOWN_SCHEME", "gs:", "s3://"),
    (manifest(swap=("classification", "coordinates")), "UNKNOWN_OUTPUT_TYPE", "coordinates", "`raw`"),
    (manifest(swap=("license: MIT\n", "")), "NO_LICENSE", "name", "license"),
]
DOUBTS = [
    ({"inputs": "mean: [102.98, 115.95, 122.77]"}, "MEAN_ORDER", "mean", "mean_order: BGR"),
    ({"inputs": "mean: 120\nscale: [0.229, 0.224, 0.225]"}, "SCALE_UNITS", "scale", "divides"),
    ({"inputs": "scale: 0.00392"}, "SCALE_UNITS", "scale", "255 maps"),
    ({"inputs": "crop_method: center"}, "IGNORED_KEY", "crop_method", "center_crop"),
    ({"inputs": "crop_ratio: 0.875"}, "IGNORED_KEY", "crop_ratio", "no effect"),
    ({"inputs": "crop_dimensions: [3, 4, 4]"}, "IGNORED_KEY", "crop_dimensions", "no effect"),
    ({"inputs": "keep_aspect_ratio: true"}, "IGNORED_KEY", "keep_aspect", "resize"),
    ({"inputs": "layer_name:"}, "EMPTY_KEY", "layer_name", "fill it in"),
    ({"inputs": "mean:"}, "EMPTY_KEY", "mean", "fill it in"),
    ({"swap": [MXNET, ("classification", "boundingbox")]}, "BOX_ORDER_UNSTATED", "bounding", "xmin_index"),
]
ERRORS += [(manifest(**changes), *case) for changes, *case in DOUBTS]
WARNINGS += [(manifest(**changes, output="features_url: labels.txt"), *case) for changes, *case in DOUBTS]
CASES = [("error", *case) for case in ERRORS] + [("warning", *case) for case in WARNINGS]


@pytest.mark.parametrize(
    ("level", "text", "code", "on_line", "says"), CASES, ids=[f"{case[2]}-{case[3]}" for case in CASES]
)
def test_each_mistake_gives_one_finding_at_its_line(level, text, code, on_line, says):
    (finding,) = findings(text)
    assert (finding.level, finding.code) == (level, code)
    assert finding.source == text.splitlines()[finding.line - 1]
    assert on_line in finding.source
    assert says in finding.to_json()["message"]
    if level == "warning":
        assert load(text).manifest.name == "Tiny"
    else:
        with pytest.raises(ManifestError) as raised:
            load(text)
        assert raised.value.code == code


@pytest.mark.parametrize(
    "text",
    [
        manifest(inputs="mean: 0.5\nscale: 0.5\npixel_range: 0-1"),
        manifest(inputs="mean: 0.5\nscale: 1e-5\npixel_range: 0-255"),
        manifest(inputs="mean: [0.0, 0.0, 0.0]"),
        manifest(containers("localhost:5000/a/b:ppc64le-gpu", "a/onnxruntime@sha256:" + "0" * 64)),
        manifest("x-team: vision"),
        manifest(swap=[(MD5, ""), ("http://127.0.0.1", "hf://a/b@" + "0" * 40)]),
        manifest(swap=("^1.17", '">=1.2, <2"')),
    ],
)
def test_what_is_right_draws_no_finding(text):
    assert codes(text) == []


def test_all_mistakes_of_a_file_come_at_once_in_line_order():
    text = manifest(
        "preproces: auto\nmax_batch: many\nload: |\n  def load(ctx)",
        inputs="mean: 0.5\nlayout: sideways\nshorter_side: -3",
        swap=[("name: Tiny\n", ""), ("^1.17", "soon"), (MD5, "")],
    )
    assert codes(text) == [
        "MISSING_KEY", "BAD_RANGE", "MEAN_UNITS", "UNKNOWN_VALUE", "BAD_VALUE",
        "NO_CHECKSUM", "MISSPELT_KEY", "WRONG_TYPE", "HOOK_SYNTAX",
    ]  # fmt: skip
    with pytest.raises(ManifestError) as raised:
        load(text)
    assert str(raised.value).count("m.yml:") == 8
    assert pickle.loads(pickle.dumps(raised.value)).findings == raised.value.findings


def test_a_finding_shows_its_place_source_and_fix():
    (finding,) = findings(manifest(inputs="color_mode: RBG"))
    assert str(finding) == (
        "m.yml:11:19: error [UNKNOWN_VALUE] `RBG` is not a known `color_mode`\n"
        "   11 |       color_mode: RBG\n"
        "      |                   ^\n"
        "      = did you mean `RGB`?"
    )


def test_findings_hide_credentials_and_escape_sequences():
    text = CLEAN.replace(MD5, "").replace("127.0.0.1/tiny.onnx", "me:secret@127.0.0.1/t?Signature=secret")
    text = text.replace("  graph_checksum: \n", "") + '"a\\e[2Jb": 1\n'
    shown = "".join(f"{each}{each.to_json()}" for each in findings(text))
    assert codes(text) == ["NO_CHECKSUM", "STRAY_KEY"]
    assert "secret" not in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(("order", "step"), [("BGR", -1), ("RGB", 1)])
def test_mean_order_says_how_mean_and_scale_are_written(order, step):
    text = manifest(inputs=f"mean: [103, 116, 123]\nscale: [1, 2, 3]\nmean_order: {order}")
    parameters = load(text).manifest.inputs[0].parameters
    assert (parameters.mean, parameters.scale) == ((103, 116, 123)[::step], (1, 2, 3)[::step])


@pytest.mark.parametrize(
    ("output_type", "line", "layers"),
    [
        ("image", "masks_layer: sharp", {"output_layer": "sharp"}),
        ("semanticsegment", "masks_layer: aux", {"masks_layer": "aux"}),
        ("classification", "output_layer: 1", {"output_layer": "1", "probabilities_layer": None}),
    ],
)
def test_the_output_that_is_named_is_the_one_that_is_read(output_type, line, layers):
    text = manifest(output=line, swap=[("Onnxruntime", "PyTorch"), ("classification", output_type)])
    assert load(text).manifest.outputs[0].parameters.model_dump(include=set(layers)) == layers

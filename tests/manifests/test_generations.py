import pytest
from support.manifest_texts import CLEAN, MD5, ORIGIN, codes, findings, load, manifest

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.loading import load_document, load_framework

FRAMEWORK = """\
name: MXNet
version: 1.10
recipe:
  adapter: mxnet
  python: 3.10
  packages: [mxnet==1.9.1, numpy<1.24]
  exclude-newer: 2024-06-01
"""


def image(text):
    return load(text).manifest.inputs[0].parameters


def test_the_clean_manifest_has_no_findings():
    assert codes(CLEAN) == []


@pytest.mark.parametrize(
    ("framework", "output", "order"),
    [
        ("MXNet", "feature", ("RGB", "CHW")),
        ("Caffe", "feature", ("BGR", "CHW")),
        ("Caffe2", "Feature", ("BGR", "CHW")),
        ("TensorRT", "feature", ("BGR", "CHW")),
        ("CNTK", "feature", ("BGR", "HWC")),
        ("TensorFlow", "feature", ("RGB", "HWC")),
        ("Caffe", "coordinates", ("BGR", "CHW")),
        ("Caffe", "classification", ("RGB", "HWC")),
        ("MXNet", "classification", ("RGB", "HWC")),
    ],
)
def test_colour_and_layout_default_by_generation_and_framework(framework, output, order):
    parameters = image(manifest(swap=[("Onnxruntime", framework), ("classification", output)]))
    assert (parameters.color_mode, parameters.layout) == order


def test_stated_colour_and_layout_win_over_defaults():
    text = manifest(
        inputs="color_space: rgb\nlayout: hwc", swap=[("Onnxruntime", "Caffe"), ("classification", "feature")]
    )
    assert (image(text).color_mode, image(text).layout) == ("RGB", "HWC")


def test_first_generation_keys_move_to_their_one_place():
    loaded = load(
        manifest(
            inputs="layer_name: data",
            output=f"layer_name: prob\nfeatures_url: http://127.0.0.1/l.txt\nfeatures_checksum: {MD5}",
            swap=("classification", "feature"),
        )
    ).manifest
    (output,) = loaded.outputs
    assert loaded.inputs[0].parameters.input_layer == "data"
    assert (output.type, output.parameters.probabilities_layer) == ("classification", "prob")
    assert output.parameters.probabilities_transform == "none"
    assert (loaded.model.features_path, loaded.model.features_checksum) == ("http://127.0.0.1/l.txt", MD5)
    assert loaded.modality is None


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("[1, 3, 8, 6]", (3, 8, 6)),
        ("[-1, 1, 8, 6]", (1, 8, 6)),
        ("[9]", (3, 9, 9)),
        ("['3', 8, 6]", (3, 8, 6)),
    ],
)
def test_dimensions_become_channels_height_width(written, meant):
    assert image(manifest(swap=("[3, 8, 6]", written))).dimensions == meant


def test_scalars_and_lists_both_give_mean_and_scale():
    parameters = image(manifest(inputs="mean: 128\nstd: [58.395, '57.12', 5.7e1]"))
    assert (parameters.mean, parameters.scale) == ((128,), (58.395, 57.12, 57))


def test_text_fields_keep_their_text():
    top = "attributes:\n  Top1: 93.00\n  Box AP: 1/2\n  pretrained: yes\n  mAP:\n  day: 2020-01-02"
    loaded = load(manifest(top, swap=[("version: 1.0", "version: 1.10"), ("^1.17", "1.20")])).manifest
    assert (loaded.version, loaded.framework.version) == ("1.10", "1.20")
    assert loaded.attributes == {
        "Top1": "93.00", "Box AP": "1/2", "pretrained": "yes", "mAP": "", "day": "2020-01-02",
    }  # fmt: skip


def test_null_reads_as_empty():
    loaded = load(
        manifest("references:\nhidden: ~", files="base_url:\nweights_path: null", swap=(": 1.0", ":"))
    ).manifest
    assert (loaded.version, loaded.references, loaded.hidden) == ("latest", (), False)
    assert (loaded.model.base_url, loaded.model.weights_path) == ("", "")


def test_a_repeated_parameters_mapping_is_merged():
    text = manifest(swap=("    parameters:\n", "    parameters:\n      color_mode: BGR\n    parameters:\n"))
    assert (image(text).color_mode, image(text).dimensions) == ("BGR", (3, 8, 6))
    assert codes(text) == ["DUPLICATE_KEY"]


def test_an_empty_key_that_is_repeated_takes_the_later_value():
    assert load(manifest("description: >\ndescription: >\n  Real.")).manifest.description == "Real."


def test_pytorch_outputs_have_fixed_positions():
    def parameters(kind, lines=""):
        text = manifest(output=lines, swap=[("Onnxruntime", "PyTorch"), ("classification", kind)])
        return load(text).manifest.outputs[0].parameters

    assert (parameters("boundingbox").probabilities_layer, parameters("boundingbox").boxes_layer) == (
        "0",
        "1",
    )
    published = "masks_layer: SemanticPredictions\nfeatures_url: labels.txt"
    assert parameters("semanticsegment", published).masks_layer == "0"
    assert (parameters("image").layout, parameters("image").output_layer) == ("CHW", "0")


def test_second_generation_detection_and_segmentation_keys():
    text = manifest(
        "hidden: true",
        inputs="max_dimension: 513\nkeep_aspect_ratio: true\nelement_type: UInt8\ninput_layer: 0",
        output="xmin_index: 0\nymin_index: 1\nxmax_index: 2\nymax_index: 3\nscale_width: 544\n"
        "scale_height: 512\nbackground_index: 0\nboxes_layer: '2'\ndimensions: [1, 3, 1356, 2040]",
        swap=("classification", "BoundingBox"),
    )
    loaded = load(text).manifest
    output = loaded.outputs[0].parameters
    assert codes(text) == []
    assert (loaded.hidden, image(text).element_type, image(text).input_layer) == (True, "uint8", "0")
    assert (output.xmin_index, output.scale_width, output.background_index) == (0, 544, 0)


def test_raw_inputs_with_their_sample_keys():
    entry = """\
  - type: raw
    parameters: {input_layer: In/%d, element_type: int32, input_type: slice, url: 'http://127.0.0.1/s'}
"""
    inputs = "".join(entry % index for index in range(7))
    text = manifest(swap=("  - type: image\n    parameters:\n      dimensions: [3, 8, 6]\n", inputs))
    assert codes(text) == []
    assert [each.parameters.input_layer for each in load(text).manifest.inputs][::6] == ["In/0", "In/6"]


THIRD = """\
name: Third One
version: 1.0
framework: {{name: TensorFlow, version: 1.14.0}}
license: TODO
modality: {modality}
inputs:
  - type: general
    parameters: {{element_type: int64, input_layer: ids}}
  - type: general
  - type: image
    parameters: {{mean: [0.485, 0.456, 0.406], scale: [0.229, 0.224, 0.225], dimensions: [3, 224, 224]}}
outputs:
  - type: {output}
    parameters: {{output_layer: first, element_type: float16}}
  - type: scores
model:
  base_url: http://127.0.0.1/m.tgz
  is_archive: true
  graph_path: frozen.pb
  graph_checksum: {md5}
  features_path: http://127.0.0.1/l.txt
  features_checksum: {md5}
before_preprocess: |
  def before_preprocess():
    global samples
    samples = []
preprocess: |
  import cv2, numpy as np
  from torchvision import transforms
  sizes = []
  def preprocess(ctx, data):
    sizes.append(len(samples))
    return cv2.imread(dataset[int(data)])
postprocess: |
  def postprocess(ctx, data):
    from scipy.special import softmax
    return [str(softmax(np.array(sizes[-1:])))]
"""


@pytest.mark.parametrize(
    ("modality", "output"),
    [
        ("image_classification", "classification"),
        ("image_object_detection", "boundingboxes"),
        ("general", "general"),
        ("general", "text"),
        ("image_semantic_segmentation", "segmentation"),
        ("image_instance_segmentation", "masks"),
        ("image_instance_segmentation_raw", "probabilities"),
        ("image_enhancement", "image"),
    ],
)
def test_third_generation_loads_without_findings(modality, output):
    text = THIRD.format(modality=modality, output=output, md5=MD5)
    document = load(text)
    assert findings(text) == ()
    assert document.manifest.modality == modality
    assert document.hooks.names == {"before_preprocess", "preprocess", "postprocess"}
    assert document.hooks.packages == ("opencv-python-headless", "scipy", "torchvision")
    assert not (document.hooks.automatic_preprocess or document.hooks.automatic_postprocess)


def test_the_prototype_format_is_refused_with_one_finding():
    (finding,) = findings("name: Old\nframework: mxnet\ninput: image\ntrained_url: http://127.0.0.1/m\n")
    assert (finding.level, finding.code, finding.line) == ("error", "PROTOTYPE_FORMAT", 2)


@pytest.mark.parametrize("key", ["exclude-newer", "exclude_newer"])
def test_framework_manifests_load_as_their_own_kind(key):
    loaded = load_document(FRAMEWORK.replace("exclude-newer", key).encode(), ORIGIN).manifest
    assert (loaded.version, loaded.recipe.python, loaded.recipe.exclude_newer) == (
        "1.10",
        "3.10",
        "2024-06-01",
    )


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("2024-06-01", "--index-url=x", "BAD_VALUE"),
        ("python: 3.10", "python: /bin/sh", "BAD_VALUE"),
        ("numpy<1.24", "-e .", "BAD_REQUIREMENT"),
        ("1.10", "^1.10", "BAD_VERSION"),
        ("adapter", "adaptor", "MISSPELT_KEY"),
    ],
)
def test_mistakes_in_a_framework_manifest(old, new, code):
    assert codes(FRAMEWORK.replace(old, new, 1)) == [code]


def test_the_wrong_kind_is_named():
    with pytest.raises(ManifestError, match="is a framework manifest"):
        load(FRAMEWORK)
    with pytest.raises(ManifestError, match="is a model manifest"):
        load_framework(CLEAN.encode(), ORIGIN)

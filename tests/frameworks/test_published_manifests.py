"""Published manifests, unchanged but for their checksums, on stand-ins that have their models' interfaces."""

import hashlib
import io
import json
import os
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.models import CAT, write_graph, write_model
from support.needs import missing

import mlmodelscope
from mlmodelscope.manifests.loading import load_file

STORE = "s3.amazonaws.com/store.carml.org/"
LABELS = "".join(f"class {index}\n" for index in range(1000)).encode()
IMAGENET_MEAN, IMAGENET_SCALE = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
TRUSTED = ("--runtime=local", "--trust-code")


@pytest.fixture(scope="module")
def corpus():
    return Path(os.environ.get("MLMODELSCOPE_TEST_CORPUS") or missing("MLMODELSCOPE_TEST_CORPUS"))


@pytest.fixture
def publish(scripted, monkeypatch, tmp_path):
    """Serves `files`, each a checksum's key, a path in the store and content. Returns the manifest's copy."""

    def serve(manifest, files):
        text = manifest.read_text()
        for key, path, content in files:
            scripted.put(path, content)
            text = re.sub(rf"({key}: *)\w+", rf"\g<1>{hashlib.md5(content).hexdigest()}", text)
        base = scripted.put("root", b"").removesuffix("root")
        monkeypatch.setenv("MLMODELSCOPE_MIRRORS", f"http://{STORE}={base} https://{STORE}={base}")
        (tmp_path / manifest.name).write_text(text)
        return tmp_path / manifest.name

    return serve


def pixels(side):
    return np.asarray(Image.open(CAT).convert("RGB").resize((side, side), Image.BILINEAR), "float32")


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def assert_classifies(cli, manifest, probabilities, *options):
    result = json.loads(cli("predict", manifest, CAT, "--json", *options).stdout)["result"]
    assert result[0]["label"] == f"class {probabilities.argmax()}"
    for entry in result:
        assert entry["probability"] == pytest.approx(probabilities[entry["index"]], rel=0.02)


def mobilenet(native, corpus, publish):
    layers = {"input": "input", "output": "MobilenetV1/Predictions/Reshape_1"}
    made = native("TensorFlow", "1.12.3", classes=1000, softmax=True, **layers)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as packer:
        packer.add(made.graph, "mobilenet_v1_0.25_128_frozen.pb")
    folder = "models/tensorflow/models/mobilenet_v1_2018_08_02"
    files = [
        ("graph_checksum", f"{folder}/mobilenet_v1_0.25_128.tgz", archive.getvalue()),
        ("features_checksum", "synsets/imagenet/synset1.txt", LABELS),
    ]
    manifest = publish(corpus / "rai-project-tensorflow/builtin_models/MobileNet_v1_0.25_128.yml", files)
    return manifest, made.answers([(pixels(128) - 128) / 128])[0]


def imagenet_answer(made):
    image = ((pixels(224) - IMAGENET_MEAN) / IMAGENET_SCALE).transpose(2, 0, 1).astype("float32")
    return softmax(made.answers([image])[0])


def test_those_of_the_built_in_frameworks_resolve_with_nothing_added(corpus):
    outcomes = {}
    for path in corpus.rglob("*.yml"):
        try:
            name = load_file(path).manifest.framework.name
        except mlmodelscope.ManifestError:
            continue
        try:
            mlmodelscope.resolve(path, arch="amd64", framework_container=True)
        except mlmodelscope.ResolutionError as error:
            assert "Add its framework manifest" in error.hint
            outcomes.setdefault(name, set()).add(error.code)
        else:
            outcomes.setdefault(name, set()).add("resolved")
    assert outcomes == {
        **{name: {"resolved"} for name in ("MXNet", "PyTorch", "TensorFlow")},
        **{name: {"UNKNOWN_FRAMEWORK"} for name in ("Caffe", "Caffe2", "CNTK")},
    }


@pytest.mark.parametrize(
    ("name", "ranges"),
    [
        ("TensorFlow", {"1.12": "1.12.3", "1.14.0": "1.14.0"}),
        ("MXNet", {"1.4.0": "1.4.0", "1.7.0": "1.7.0", "1.8.0": "1.8.0", ">=1.1.0": "1.9.1"}),
        ("PyTorch", {"1.2": "1.2.0", "1.8.1": "1.8.1"}),
        ("Onnxruntime", {"1.7.1": "1.7.1", "1.8.0": "1.8.0"}),
    ],
)
def test_every_published_range_has_a_recipe(tmp_path, name, ranges):
    for wanted, version in ranges.items():
        manifest = write_model(tmp_path, framework=wanted)
        manifest.write_text(manifest.read_text().replace("Onnxruntime", name))
        resolution = mlmodelscope.resolve(manifest, arch="amd64", needs_recipe=True)
        assert resolution.framework.manifest.version == version


def test_caffe_resolves_once_its_framework_is_added(corpus, cli, tmp_path):
    manifest = min((corpus / "c3sr-caffe/builtin_models").glob("*.yml"))
    (tmp_path / "caffe.yml").write_text("name: Caffe\nversion: 1.0\ncontainer: {amd64: {cpu: own/caffe:1}}")
    cli("add", tmp_path / "caffe.yml")
    resolved = json.loads(cli("resolve", manifest, "--arch=amd64", "--framework-container", "--json").stdout)
    assert resolved["container"]["image"] == "own/caffe:1"


@pytest.mark.slow
def test_mxnet(native, corpus, publish, cli):
    made = native("MXNet", "1.7.0", classes=1000)
    folder = "models/mxnet/gluoncv/squeezenet1.1"
    files = [
        ("graph_checksum", f"{folder}/model-symbol.json", made.graph.read_bytes()),
        ("weights_checksum", f"{folder}/model-0000.params", (made.folder / "model-0000.params").read_bytes()),
        ("features_checksum", "synsets/imagenet/synset.txt", LABELS),
    ]
    manifest = publish(corpus / "c3sr-mxnet/builtin_models/SqueezeNet_v1.1.yml", files)
    assert_classifies(cli, manifest, imagenet_answer(made), *TRUSTED)


@pytest.mark.slow
def test_pytorch(native, corpus, publish, cli):
    made = native("PyTorch", "1.8.1", classes=1000)
    files = [
        ("graph_checksum", "models/pytorch/resnet18.pt", made.graph.read_bytes()),
        ("features_checksum", "synsets/imagenet/synset.txt", LABELS),
    ]
    manifest = publish(corpus / "c3sr-pytorch/builtin_models/TorchVision_ResNet_18.yml", files)
    assert_classifies(cli, manifest, imagenet_answer(made), *TRUSTED)


@pytest.mark.slow
def test_tensorflow_here_and_in_an_image_with_both_pythons(native, corpus, publish, cli, old_python_base):
    manifest, probabilities = mobilenet(native, corpus, publish)
    assert_classifies(cli, manifest, probabilities, *TRUSTED)
    assert_classifies(cli, manifest, probabilities, "--framework-container")


@pytest.mark.slow
def test_hooks_that_use_dataset_and_share_state(
    warm, need_python, corpus, scripted, cli, tmp_path, monkeypatch
):
    need_python(">=3.7,<3.9")
    write_graph(
        tmp_path / "detector.onnx",
        """(float[1, 3, 96, 96] image) => (float[1, 1, 4] boxes, float[1, 1] classes, float[1, 1] scores) {
            boxes = Constant<value = float[1, 1, 4] {24, 12, 48, 96}>()
            classes = Constant<value = float[1, 1] {7}>()
            mean = ReduceMean<axes = [1, 2, 3], keepdims = 0>(image)
            column = Unsqueeze<axes = [1]>(mean)
            white = Constant<value = float {255}>()
            scores = Div(column, white)
        }""",
    )
    scripted.put("labels.txt", LABELS)
    base = scripted.put("detector.onnx", (tmp_path / "detector.onnx").read_bytes()).removesuffix(
        "detector.onnx"
    )
    monkeypatch.setenv("MLMODELSCOPE_MIRRORS", f"http://127.0.0.1:8000/={base}")
    Image.new("RGB", (400, 200), (204, 204, 204)).save(tmp_path / "grey.png")
    sample = corpus.with_name("samples") / "hooks-with-dataset.yml"
    (found,) = json.loads(cli("predict", sample, tmp_path / "grey.png", "--json", *TRUSTED).stdout)["result"]
    assert (found["label"], found["box"]) == ("class 7", pytest.approx([100, 25, 200, 200]))
    assert found["probability"] == pytest.approx(0.8, abs=1e-4)


@pytest.mark.slow
def test_hooks_that_import_torchvision_and_scipy_without_saying_so(native, cli):
    made = native("Onnxruntime", "1.7.1", classes=1000)
    (made.folder / "labels.txt").write_bytes(LABELS)
    manifest = made.manifest(
        modality="image_classification",
        inputs=[{"type": "image"}],
        outputs=[{"type": "classification"}],
        model={"graph_path": made.graph.name, "features_path": "labels.txt"},
        preprocess="from PIL import Image\n"
        "from torchvision import transforms as t\n"
        "steps = [t.Resize((224, 224)), t.ToTensor(), t.Normalize([.485, .456, .406], [.229, .224, .225])]\n"
        "def preprocess(ctx, data):\n"
        "  return t.Compose(steps)(Image.open(dataset[int(data)]).convert('RGB')).numpy()\n",
        postprocess="from scipy.special import softmax\n"
        "def postprocess(ctx, data): return softmax(data[0], axis=1).tolist()\n",
    )
    assert_classifies(cli, manifest, imagenet_answer(made), *TRUSTED)

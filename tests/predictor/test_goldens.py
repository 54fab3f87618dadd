import asyncio
import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from support.heads import BOX_LAYERS, FIND_RED, scene
from support.models import CAT, CHANNEL_MEANS, ROOT, write_graph, write_model

import mlmodelscope
from mlmodelscope import ModelError
from mlmodelscope.api.goldens import run_goldens
from mlmodelscope.api.inputs import NamedInput
from mlmodelscope.manifests.baselines import parse_hashes
from mlmodelscope.manifests.goldens import GoldenCase
from mlmodelscope.predictor.decoders.rasters import to_raster
from mlmodelscope.predictor.drift import Answer, find_drift
from mlmodelscope.predictor.goldens import verify_goldens

pytestmark = pytest.mark.usefixtures("warm")
IMAGE = {"dimensions": [3, 16, 16], "layout": "CHW", "mean": [120, 110, 100], "scale": 60}
RESNET = ROOT / "src/mlmodelscope/manifests/catalogue/models/resnet-50"


@pytest.fixture
def classifier(tmp_path):
    """Writes the model again, with these changes to its input."""
    shutil.copy(CAT, tmp_path)

    def write(goldens=({"input": "cat.jpg"},), keys=None, **changes):
        output = {"type": "classification", "parameters": {"probabilities_transform": "softmax"}}
        common = {"labels": ["r", "g", "b"], "output": output, "goldens": list(goldens)}
        return write_model(tmp_path, CHANNEL_MEANS, image=IMAGE | changes, **common, **(keys or {}))

    return write


@pytest.fixture
def recorded(classifier):
    assert outcomes(classifier(), record=True) == [("recorded", "")]
    return classifier()


def outcomes(manifest, **options):
    return [(case.status, case.code) for case in run_goldens(manifest, trust_code=True, **options).cases]


def drifted(manifest):
    (case,) = run_goldens(manifest, trust_code=True).cases
    assert (case.status, case.code) == ("failed", "GOLDEN_DRIFT")
    return [drift.tensor for drift in case.drift]


def verify(manifest):
    with mlmodelscope.load(manifest) as model:

        async def predict(data, options):
            return model.predict(NamedInput("", lambda: data), raw=options.raw, top_k=options.top_k)

        asyncio.run(verify_goldens(model.bundle, predict))


def test_the_command_skips_records_and_passes(runtime, cli, classifier):
    def case(*options, expect):
        (report,) = json.loads(
            cli("test", classifier(), "--json", "--runtime", runtime, *options, expect=expect).stdout
        )
        assert report["ok"] == (expect == 0)
        return report["cases"][0]

    assert case(expect=1)["status"] == "skipped"
    assert case("--record", expect=0)["status"] == "recorded"
    assert case(expect=0) | {"status": "passed", "identical": True} == case("--record", expect=0)


@pytest.mark.parametrize("change", [{"color_mode": "BGR"}, {"mean": [121, 110, 100]}])
def test_a_swapped_channel_order_and_a_wrong_mean_are_caught(recorded, classifier, change):
    verify(recorded)
    assert drifted(classifier(**change)) == ["y", "result.probability"]
    with pytest.raises(ModelError, match=r"cat has drifted\n  y: \d of 3 values"):
        verify(recorded)


def test_a_box_that_is_shifted_by_a_pixel_is_caught_although_the_tensors_are_the_same(tmp_path):
    (tmp_path / "scene.png").write_bytes(scene((64, 64), (10, 20, 40, 50)))

    def write(shift):
        hook = f"def before_postprocess(ctx, data): return [data[0] + {shift} / 64, *data[1:]]"
        output = {"type": "boundingbox", "parameters": BOX_LAYERS}
        keys = {"output": output, "goldens": [{"input": "scene.png"}], "before_postprocess": hook}
        return write_model(tmp_path, FIND_RED, image={"layout": "CHW"}, **keys)

    outcomes(write(0), record=True)
    assert outcomes(write(0.25)) == [("passed", "")]
    assert drifted(write(1)) == ["result.box"]


def test_other_labels_are_caught_and_a_tolerance_is_honoured(recorded, classifier, tmp_path):
    (tmp_path / "labels.txt").write_text("b\ng\nr\n")
    assert drifted(recorded) == ["result.label"]
    assert outcomes(classifier([{"input": "cat.jpg", "atol": 0.02}], mean=[121, 110, 100])) == [
        ("passed", "")
    ]


def test_recording_never_overwrites_unasked(recorded, classifier, tmp_path):
    baseline = tmp_path / "goldens/sample/cat.npz"
    before = baseline.read_bytes()
    assert outcomes(classifier(color_mode="BGR"), record=True) == [("failed", "BASELINE_EXISTS")]
    baseline.with_name("hashes.json").unlink()
    assert outcomes(recorded, record=True) == [("failed", "BASELINE_EXISTS")]
    assert baseline.read_bytes() == before
    assert outcomes(recorded, record=True, overwrite=True) == [("recorded", "")]
    assert outcomes(recorded) == [("passed", "")]


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("goldens/sample/cat.npz", b"other"),
        ("goldens/sample/cat.npz", None),
        ("goldens/sample/hashes.json", b"<<<<<<<"),
        ("cat.jpg", scene((4, 4), (0, 0, 2, 2))),
    ],
    ids=["changed", "gone", "hashes", "input"],
)
def test_changed_files_are_flagged_but_do_not_stop_predictions(recorded, tmp_path, file, content):
    (tmp_path / file).write_bytes(content) if content else (tmp_path / file).unlink()
    assert outcomes(recorded) == [("failed", "BASELINE_CHANGED")]
    with mlmodelscope.load(recorded) as model:
        assert model.predict(CAT)[0]["label"] == "r"
    assert outcomes(recorded, record=True, overwrite=True) == [("recorded", "")]


def test_baselines_from_a_newer_release_are_neither_judged_nor_overwritten(recorded, tmp_path):
    hashes = tmp_path / "goldens/sample/hashes.json"
    assert json.loads(hashes.read_text())["format"] == 1
    hashes.write_text('{"format": 2, "cases": ["cat"]}')
    assert outcomes(recorded, record=True, overwrite=True) == [("failed", "NEWER_FORMAT")]
    assert json.loads(hashes.read_text())["format"] == 2
    with pytest.raises(ModelError, match="format 2, and this release reads up to 1"):
        verify(recorded)


def test_the_hashes_are_read_once_however_many_and_large_they_are(classifier, tmp_path, monkeypatch):
    manifest = classifier([{"name": f"case-{number}", "input": "cat.jpg"} for number in range(8)])
    outcomes(manifest, record=True)
    hashes = tmp_path / "goldens/sample/hashes.json"
    hashes.write_text(" " * (2 << 20) + hashes.read_text())
    parse = Mock(wraps=parse_hashes)
    monkeypatch.setattr("mlmodelscope.predictor.goldens.parse_hashes", parse)
    assert outcomes(manifest) == [("passed", "")] * 8
    assert parse.call_count == 1


def test_nothing_is_recorded_unless_runs_agree(classifier, tmp_path):
    hook = "seen = []\ndef after_preprocess(ctx, data): seen.append(0); return data + (len(seen) > 4)"
    assert outcomes(classifier(keys={"after_preprocess": hook}), record=True) == [
        ("failed", "UNSTABLE_OUTPUT")
    ]
    assert not (tmp_path / "goldens").exists()


def test_a_case_without_its_weights_is_skipped_and_the_command_fails(recorded, cli, tmp_path):
    (tmp_path / "graph.onnx").unlink()
    finished = cli("test", recorded, expect=1)
    assert "skipped   cat: [NOT_FOUND]" in finished.stdout
    assert "passed" not in finished.stdout + finished.stderr


def test_wrong_weights_fail_and_a_model_without_cases_does_not_pass(classifier, cli):
    wrong = {"model": {"graph_path": "graph.onnx", "graph_checksum": "0" * 64}}
    assert outcomes(classifier(keys=wrong)) == [("failed", "CHECKSUM_MISMATCH")]
    assert "lists no golden cases" in cli("test", classifier([]), expect=1).stderr
    verify(classifier([]))


def test_only_grey_images_draw_a_warning(classifier, tmp_path):
    Image.open(CAT).convert("L").convert("RGB").save(tmp_path / "grey.jpg")
    (warning,) = run_goldens(classifier([{"input": "grey.jpg"}]), record=True).warnings
    assert "swapped channel order" in warning
    assert not run_goldens(classifier([{"input": "grey.jpg"}, {"input": "cat.jpg"}]), record=True).warnings


def test_tensor_and_text_cases(tmp_path):
    np.save(tmp_path / "row.npy", np.ones(3, np.float32))
    hook = "def preprocess(ctx, data): return [len(data), 0, 0]"
    keys = {
        "preprocess": hook,
        "inputs": [{"type": "text"}],
        "goldens": [{"input": "row.npy"}, {"text": "hello"}],
    }
    outcomes(write_model(tmp_path, **keys), record=True)
    assert outcomes(write_model(tmp_path, **keys)) == [("passed", "")] * 2
    assert np.load(tmp_path / "goldens/sample/case-2.npz")["outputs/y"].tolist() == [10, 0, 0]


def test_a_manifest_at_a_url_brings_its_baselines(recorded, tmp_path):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert outcomes(f"http://127.0.0.1:{server.server_port}/manifest.yml") == [("passed", "")]
        finally:
            server.shutdown()


def test_add_stores_cases_specs_and_graphs(cli, tmp_path):
    folder = tmp_path / "work/model"
    folder.mkdir(parents=True)
    write_graph(folder.parent / "again.onnx", "(float[n, 3] a) => (float[n, 3] b) { b = Neg(a) }")
    (folder / "spec.json").write_text('{"again": {"inputs": [{"shape": [1, 3]}]}}')
    (folder.parent / "row.json").write_text("[1, 2, 3]")
    files = {
        "graph_path": "graph.onnx",
        "spec_path": "spec.json",
        "graphs": [{"name": "again", "path": "../again.onnx"}],
    }
    hook = "def postprocess(ctx, data): return ctx.graphs['again'](*data)[0]"
    manifest = write_model(folder, model=files, postprocess=hook, goldens=[{"input": "../row.json"}])
    outcomes(manifest, record=True)
    baseline = folder / "goldens/sample/row.npz"
    baseline.rename(tmp_path / "aside")
    assert "not the baseline that was recorded" in cli("add", manifest, expect=1).stderr
    (tmp_path / "aside").rename(baseline)
    cli("add", manifest)
    shutil.rmtree(folder.parent)
    assert outcomes("sample") == [("passed", "")]
    assert "NOT_RECORDABLE" in cli("test", "sample", "--record", expect=1).stderr


def test_the_built_in_model_passes_and_its_cases_catch_a_swap(warm_cache, tmp_path):
    assert outcomes("resnet-50") == [("passed", "")] * 2
    manifest = shutil.copytree(RESNET, tmp_path / "copy") / "manifest.yml"
    manifest.write_text(manifest.read_text().replace("color_mode: RGB", "color_mode: BGR"))
    assert outcomes(manifest) == [("failed", "GOLDEN_DRIFT")] * 2


def test_the_built_in_baselines_agree_with_transformers():
    reference = json.loads((ROOT / "tests/running/resnet50_reference.json").read_text())
    for name, photo in ("cat", "examples/cat.jpg"), ("rocket", "tests/photos/rocket.jpg"):
        result = json.loads(np.load(RESNET / f"goldens/{name}.npz")["result.json"].tobytes())
        ours = {guess["label"]: guess["probability"] for guess in reversed(result)}
        assert {label: ours[label] for label in reference[photo]} == pytest.approx(reference[photo], abs=0.01)


def box(index, probability, left):
    return {"index": index, "label": str(index), "probability": probability, "box": [left, 0.0, 90.0, 90.0]}


def mask(columns):
    return {
        "classes": [],
        "mask": to_raster(np.tile(np.arange(2000) < columns, (2, 1)).astype(np.uint8), (0, 0, 2000, 2)),
    }


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        ([box(1, 0.50001, 5), box(1, 0.5, 50)], [box(1, 0.50001, 50), box(1, 0.5, 5)], []),
        ([box(1, 0.5, 5)], [box(2, 0.5, 5)], ["result.index", "result.label"]),
        ([box(1, 0.5, 5)], [], ["result"]),
        (mask(1000), mask(1001), []),
        (mask(1000), mask(1010), ["result.mask"]),
        ('{"p": 0.5}', '{"p": 0.500001}', []),
        ('{"p": 0.5}', '{"p": 0.6}', ["result.p"]),
        ({"id": 100000}, {"id": 100001}, ["result.id"]),
    ],
)
def test_what_counts_as_drift(old, new, fields):
    assert [each.tensor for each in find_drift(Answer({}, old), Answer({}, new), GoldenCase())] == fields


def test_recording_does_not_copy_the_weights_again(classifier):
    with mlmodelscope.load(classifier()) as before:
        assert outcomes(classifier(), record=True) == [("recorded", "")]
        with mlmodelscope.load(classifier()) as after:
            assert after.bundle.file("graph").samefile(before.bundle.file("graph"))

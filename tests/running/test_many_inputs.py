import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.models import CAT, CHANNEL_MEANS, write_model

import mlmodelscope

IMAGE = {"dimensions": [3, 8, 8], "layout": "CHW"}


def lines_of(finished):
    return [json.loads(line) for line in finished.stdout.splitlines()]


def test_order_is_kept_and_a_bad_file_fails_alone(runtime, cli, tmp_path):
    manifest = write_model(tmp_path / "model", CHANNEL_MEANS, image=IMAGE)
    photos = tmp_path / "my photos"
    (photos / "more").mkdir(parents=True)
    for number in range(90):
        Image.new("RGB", (20 + number, 30), (number, 0, 255)).save(photos / f"{number:02}.png")
    Image.new("RGB", (5, 5), (7, 8, 9)).save(photos / "more" / "é.png")
    (photos / ".DS_Store").write_bytes(b"\0")
    (photos / "40.png").write_bytes(CAT.read_bytes()[:2000])

    finished = cli("predict", manifest, photos, "--json", "missing.jpg", "--runtime", runtime, expect=1)

    *numbered, nested, absent = lines_of(finished)
    assert [Path(line["input"]).stem for line in numbered] == [f"{number:02}" for number in range(90)]
    assert numbered.pop(40)["error"]["code"] == "BAD_IMAGE"
    assert [line["result"]["y"] for line in numbered] == [[n, 0, 255] for n in range(90) if n != 40]
    assert nested["result"]["y"] == [7, 8, 9]
    assert absent["error"]["code"] == "UNREADABLE_INPUT"


def test_tensor_files(warm, cli, tmp_path):
    graph = "(float[n, 2] a, int64[n, 1] b) => (float[n, 2] y) { c = Cast<to = 1>(b) y = Mul(a, c) }"
    manifest = write_model(tmp_path, graph, inputs=[{"type": "raw"}] * 2)
    np.savez(tmp_path / "one.npz", b=np.array([3]), a=np.array([1, 2], np.float32))
    np.savez(tmp_path / "rows.npz", b=np.array([[1], [2]]), a=np.ones((2, 2), np.float32))
    np.savez(tmp_path / "double.npz", b=np.array([3]), a=np.array([1.0, 2.0]))
    np.save(tmp_path / "pickle.npy", np.array([{}]), allow_pickle=True)
    rows = ['{"a": [1, 1], "b": [5]}', "", "{oops", '{"a": [1, 1], "b": [0.5]}', '{"a": [1, 1]}']
    (tmp_path / "lines.jsonl").write_text("\r\n".join(rows), encoding="utf-8-sig")
    names = ["one.npz", "rows.npz", "double.npz", "pickle.npy", "lines.jsonl"]

    lines = lines_of(cli("predict", manifest, *names, "--json", cwd=tmp_path, expect=1))

    outcomes = {line["input"]: line.get("result") or line["error"]["message"] for line in lines}
    assert outcomes.pop("one.npz") == {"y": [3, 6]}
    assert outcomes.pop("rows.npz") == {"y": [[1, 1], [2, 2]]}
    assert outcomes.pop("lines.jsonl:1") == {"y": [5, 5]}
    assert "float64, but the graph has float32" in outcomes.pop("double.npz")
    assert "plain NumPy arrays" in outcomes.pop("pickle.npy")
    assert "not JSON" in outcomes.pop("lines.jsonl:3")
    assert "int64 cannot" in outcomes.pop("lines.jsonl:4")
    assert outcomes == {"lines.jsonl:5": "the model takes a, b, not a"}


def test_text_reaches_a_hook_as_text(warm, cli, tmp_path):
    manifest = write_model(
        tmp_path,
        inputs=[{"type": "text"}],
        preprocess="def preprocess(ctx, data): return [len(data), data.count('é'), 0]",
    )
    (tmp_path / "note.txt").write_text("café\n")
    typed = lines_of(cli("predict", manifest, "--trust-code", "--json", "--text", "éé", "--text", "note.txt"))
    assert [line["result"]["y"] for line in typed] == [[4, 4, 0], [16, 0, 0]]
    [filed] = lines_of(cli("predict", manifest, "--trust-code", "--json", tmp_path / "note.txt"))
    assert filed["result"]["y"] == [8, 2, 0]


def test_an_empty_folder_or_file_of_lines_is_an_error(start, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "blank.jsonl").write_text("\n \n")
    predictions = start().predict_many([tmp_path / "empty", tmp_path / "blank.jsonl"])
    assert [each.error.code for each in predictions] == ["NO_INPUTS"] * 2


def test_python_takes_paths_bytes_and_pictures_alike(start):
    model = start(CHANNEL_MEANS, image=IMAGE | {"decode": "exact"})
    results = [
        model.predict(given)["y"].tolist() for given in (CAT, str(CAT), CAT.read_bytes(), Image.open(CAT))
    ]
    expected = np.asarray(Image.open(CAT).resize((8, 8), Image.BILINEAR)).mean(axis=(0, 1))
    assert results == [pytest.approx(expected)] * 4


def test_a_picture_in_any_mode_keeps_its_colours_or_is_refused(start):
    model = start(CHANNEL_MEANS, image=IMAGE)
    clear = Image.new("PA", (4, 4), (1, 0))
    clear.putpalette([0, 0, 0, 9, 9, 9])
    pictures = {
        51: Image.fromarray(np.full((4, 4), 51 * 257, ">u2")),
        255: clear,
        7: Image.new("L", (5, 3), 7),
        0: Image.new("CMYK", (4, 4), (0, 0, 0, 255)),
    }
    for level, picture in pictures.items():
        assert model.predict(picture)["y"].tolist() == [level] * 3
    unusable = Image.new("F", (4, 4), 0.5), Image.open(io.BytesIO(CAT.read_bytes()[:2000]))
    assert [each.error.code for each in model.predict_many(unusable)] == ["UNSUPPORTED_FORMAT", "BAD_IMAGE"]


def test_a_refilled_array_keeps_the_values_it_was_passed_with(start):
    def refill(buffer):
        for value in range(100):
            buffer[:] = value
            yield buffer

    predictions = start().predict_many(refill(np.zeros(3, np.float32)))
    assert [prediction.result["y"][0] for prediction in predictions] == list(range(0, 200, 2))


def test_a_closed_model_says_so(runtime, start):
    model = start(runtime=runtime)
    model.close()
    with pytest.raises(mlmodelscope.ModelError, match="closed"):
        model.predict([1, 2, 3])


def test_text_for_an_image_model_is_named_as_the_mistake(warm, cli, tmp_path):
    manifest = write_model(tmp_path, CHANNEL_MEANS, image=IMAGE)
    assert "takes an image, not text" in cli("predict", manifest, "--text", "hello", expect=1).stderr

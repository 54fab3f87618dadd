import json
import os
from pathlib import Path

import pytest
from PIL import Image
from support.models import write_model

from mlmodelscope.api.model import Prediction
from mlmodelscope.cli.pictures import PictureFolder
from mlmodelscope.cli.predictions import print_prediction

PICTURE = Image.new("RGB", (2, 2))


def test_a_label_cannot_steer_the_terminal_and_keeps_its_joiners(capsys):
    result = [{"index": 0, "label": "a\x1b[2J\rb\u200dc", "probability": 1.0}]
    print_prediction(Prediction("x\x07.png", result), as_json=False)
    assert capsys.readouterr().out == "x .png\n  100.00%  a [2J b\u200dc\n"


def test_pictures_of_one_name_each_take_one_try_and_replace_nothing(tmp_path, monkeypatch):
    (tmp_path / "frame-drawn.png").write_text("mine")
    (tmp_path / "frame-drawn-1.png").symlink_to(tmp_path / "elsewhere")
    opened, real_open = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, mode: opened.append(path) or real_open(path, mode))
    folder = PictureFolder(str(tmp_path))
    paths = {folder.save_drawn(PICTURE, f"{number}/frame.png") for number in range(50)}
    monkeypatch.undo()
    assert (len(paths), len(opened)) == (50, 52)
    assert (tmp_path / "frame-drawn.png").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()


def test_a_long_name_in_another_script_is_cut_to_fit(tmp_path):
    assert PictureFolder(str(tmp_path)).save_drawn(PICTURE, "猫" * 83 + ".jpg").is_file()


@pytest.mark.usefixtures("warm")
def test_json_is_utf8_in_any_locale(cli, tmp_path):
    manifest = write_model(tmp_path, labels=["a", "b", "café 🙂"], output={"type": "classification"})
    (tmp_path / "in.json").write_text("[1, 2, 3]")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    finished = cli("predict", manifest, tmp_path / "in.json", "--json", env=environment, encoding="utf-8")
    assert json.loads(finished.stdout)["result"][0]["label"] == "café 🙂"

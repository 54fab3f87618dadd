import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.models import CAT, COLORS, ROOT

import mlmodelscope

REFERENCE = json.loads(Path(__file__).with_name("resnet50_reference.json").read_text())


def test_resnet_agrees_with_transformers(warm_cache, runtime, cli):
    finished = cli(
        "predict", "resnet-50", *REFERENCE, "--json", "--top-k=1000", "--runtime", runtime, cwd=ROOT
    )
    lines = [json.loads(line) for line in finished.stdout.splitlines()]
    assert [line["input"] for line in lines] == list(REFERENCE)
    for line in lines:
        ours = {guess["label"]: guess["probability"] for guess in reversed(line["result"])}
        theirs = REFERENCE[line["input"]]
        assert line["result"][0]["label"] == next(iter(theirs))
        assert {label: ours[label] for label in theirs} == pytest.approx(theirs, abs=0.01)


def test_five_labels_are_printed_for_people(warm_cache, cli):
    finished = cli("predict", "resnet-50", CAT)
    name, *guesses = finished.stdout.splitlines()
    assert name == str(CAT)
    assert len(guesses) == 5
    assert guesses[0].endswith(next(iter(REFERENCE["examples/cat.jpg"])))
    assert "on this machine" in finished.stderr


def test_the_python_example_runs(warm_cache):
    printed = subprocess.check_output([sys.executable, "examples/classify.py"], cwd=ROOT, text=True)
    assert next(iter(REFERENCE["examples/cat.jpg"])) in printed.splitlines()[0]


def test_the_color_examples_run(runtime, cli):
    def result(manifest):
        return json.loads(
            cli("predict", manifest, CAT, "--json", "--trust-code", "--runtime", runtime).stdout
        )["result"]

    assert result(COLORS / "automatic.yml")[0]["label"] == "brown"
    assert result(COLORS / "hooks.yml")["color"] == "brown"


def test_the_inception_example_resolves():
    folder = ROOT / "examples/inception"
    options = {"frameworks": folder / "frameworks", "arch": "amd64"}
    own = mlmodelscope.resolve(folder / "manifest.yml", **options)
    assert own.framework.manifest.version == "0.1.4"
    assert own.container.image == "registry.example/inception-mxnet:amd64-cpu"
    frameworks = mlmodelscope.resolve(folder / "manifest.yml", framework_container=True, **options)
    assert frameworks.container.image == "registry.example/mxnet:0.1.4-amd64-cpu"


def test_every_public_name_exists():
    assert all(getattr(mlmodelscope, name).__name__ == name for name in mlmodelscope.__all__)
    with pytest.raises(AttributeError):
        _ = mlmodelscope.no_such_name

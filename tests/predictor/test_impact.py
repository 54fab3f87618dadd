import json

import pytest
import yaml
from support.models import ROOT, write_model

from mlmodelscope.api.goldens import run_goldens

RECIPES = ROOT / "src/mlmodelscope/manifests/catalogue/frameworks/onnxruntime"
SENSITIVE = (
    "import onnxruntime\ndef postprocess(ctx, data): return data[0] * (onnxruntime.__version__ < '1.30')"
)


@pytest.fixture
def impact(warm, cli, tmp_path):
    """Adds a model, and tests its move from one real ONNX Runtime to the next."""

    def run(expect, *options, record=True, **keys):
        (tmp_path / "row.json").write_text("[1, 2, 3]")
        for version in "1.23.2", "1.32.0":
            framework = yaml.safe_load((RECIPES / f"{version}.yml").read_text()) | {"name": "Engine"}
            (tmp_path / f"{version}.yml").write_text(yaml.safe_dump(framework))
        manifest = write_model(tmp_path, **({"goldens": [{"input": "row.json"}]} | keys))
        manifest.write_text(manifest.read_text().replace("Onnxruntime", "Engine"))
        cli("add", tmp_path / "1.23.2.yml")
        if record:
            assert run_goldens(manifest, record=True, trust_code=True).ok
        cli("add", manifest)
        return cli("impact", tmp_path / "1.32.0.yml", "--test", "--trust-code", *options, expect=expect)

    return run


def test_a_move_that_changes_nothing_passes(impact):
    (move,) = json.loads(impact(0, "--json").stdout)["moves"]
    assert (move["from"], move["to"], move["test"]["status"]) == ("1.23.2", "1.32.0", "passed")
    assert [case["status"] for side in ("before", "after") for case in move["test"][side]] == ["passed"] * 2


@pytest.mark.parametrize("record", [True, False])
def test_drift_fails_with_or_without_a_baseline(impact, record):
    printed = impact(1, record=record, postprocess=SENSITIVE).stdout
    assert "on 1.32.0\n  failed    row: [GOLDEN_DRIFT]" in printed
    assert "result: 3 of 3 values" in printed


def test_a_model_without_cases_is_called_untested(impact):
    assert "1 untested" in impact(0, record=False, goldens=[]).stderr

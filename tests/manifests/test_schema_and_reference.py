import json
import re
import runpy
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.manifest_texts import CLEAN, ORIGIN, manifest

from mlmodelscope.api.authoring import schema
from mlmodelscope.manifests.binding import bind
from mlmodelscope.manifests.building import build
from mlmodelscope.manifests.loading import findings_of
from mlmodelscope.manifests.node import Node
from mlmodelscope.manifests.parsing import parse
from mlmodelscope.manifests.report import Report
from mlmodelscope.manifests.schema import json_schema

ROOT = Path(__file__).parents[2]


def fits(text, kind="model"):
    return jsonschema.Draft7Validator(schema(kind)).is_valid(yaml.safe_load(text))


@pytest.mark.parametrize("arguments", [(), ("framework",), ("--json",)])
def test_the_command_prints_a_valid_schema(cli, arguments):
    jsonschema.Draft7Validator.check_schema(json.loads(cli("schema", *arguments).stdout))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        manifest(inputs="color_space: bgr\nstd: 1e-5\nmean: [1, 2.5, 3]\ninput_layer: 0", files="base_url:"),
        manifest("x-team: a\nattributes: {Top1: 93.0, other: }", output="features_url: a"),
        manifest(swap=("output:\n  type", "outputs:\n- type")),
    ],
)
def test_the_schema_accepts_what_loads(text):
    assert fits(text)


@pytest.mark.parametrize(
    "text",
    [
        manifest("preproces: auto"),
        manifest("max_batch: 0"),
        manifest(inputs="layout: sideways"),
        manifest(inputs="mean: lots"),
        manifest(swap=("name: Tiny\n", "")),
        manifest(swap=("output:", "x-output:")),
    ],
)
def test_the_schema_rejects_mistakes(text):
    assert not fits(text)


def test_the_framework_schema():
    assert fits("{name: A, version: 1.2, container: {amd64: {cpu: a/b}}}", "framework")
    assert not fits(CLEAN, "framework")


def test_a_new_model_needs_no_other_list_of_keys():
    class Head(Node):
        threshold: float = 0.5
        axes: tuple[int | str, ...] = ()

    class Whole(Node):
        heads: dict[str, Head]

    text = b"heads:\n  a: {threshold: 1e-5, axes: n}\n  b: {treshold: 1}"
    report = Report(text, "m.yml")
    whole = build(bind(parse(report), Whole, report), Whole, report)
    assert whole.heads["a"] == Head(threshold=1e-5, axes=("n",))
    assert [each.hint for each in report.findings] == ["did you mean `threshold`?"]
    errors = jsonschema.Draft7Validator(json_schema(Whole, "")).iter_errors(yaml.safe_load(text))
    assert "treshold" in str(next(errors))


def test_the_reference_is_up_to_date():
    render = runpy.run_path(ROOT / "scripts/generate_manifest_reference.py")["render"]
    written = (ROOT / "docs/manifest-reference.md").read_text()
    assert written == render(), "run: python scripts/generate_manifest_reference.py"


def test_every_code_is_documented():
    sources = "".join(path.read_text() for path in (ROOT / "src/mlmodelscope/manifests").glob("*.py"))
    calls = r"(?:error|warning|refuse|_stop|level)\)?\(\s*|add\(\s*\S+,\s*"
    used = set(re.findall(rf'(?:{calls})"([A-Z_]+)"', sources))
    assert len(used) > 30
    assert used - set(re.findall(r"`([A-Z_]+)`", (ROOT / "docs/findings.md").read_text())) == set()


def test_the_guides_example_is_clean():
    example = re.search(r"```yaml\n(name:.*?)```", (ROOT / "docs/manifests.md").read_text(), re.DOTALL)[1]
    assert findings_of(example.encode(), ORIGIN) == ()

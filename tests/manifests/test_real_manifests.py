import os
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.needs import missing

from mlmodelscope.api.authoring import schema, validate
from mlmodelscope.manifests.loading import load_file

REAL_DEFECTS = {
    ("MISSPELT_KEY", "probailities_layer"),
    ("UNKNOWN_VALUE", "float32s"),
    ("BAD_DIMENSIONS", "[640, 360, 4]"),
    ("PROTOTYPE_FORMAT", "framework"),
}


@pytest.fixture(scope="module")
def validations():
    return validate(os.environ.get("MLMODELSCOPE_TEST_CORPUS") or missing("MLMODELSCOPE_TEST_CORPUS"))


@pytest.fixture(scope="module")
def loadable(validations):
    """Each with what a plain YAML loader makes of it."""
    paths = [Path(each.path) for each in validations if each.ok]
    return [(path, yaml.load(path.read_bytes(), yaml.CSafeLoader)) for path in paths]


def test_nearly_all_load_and_each_refusal_names_a_real_defect(validations):
    assert sum(each.ok for each in validations) / len(validations) >= 925 / 944
    for error in (found for each in validations for found in each.findings if found.level == "error"):
        assert any(error.code == code and text in error.source for code, text in REAL_DEFECTS), error


def test_loaded_values_are_the_written_ones(loadable):
    for path, written in loadable:
        loaded = load_file(path).manifest
        assert loaded.name == written["name"]
        assert loaded.model.graph_path == (written["model"].get("graph_path") or "")
        labels = written.get("output", {}).get("parameters", {}).get("features_url")
        assert loaded.model.features_path == (labels or written["model"].get("features_path") or "")
        for key, value in written["inputs"][0].get("parameters", {}).items():
            if key in ("mean", "scale", "dimensions"):
                expected = tuple(value) if isinstance(value, list) else (value,)
                assert getattr(loaded.inputs[0].parameters, key) == expected
            elif key in ("layout", "color_mode"):
                assert getattr(loaded.inputs[0].parameters, key) == value


def test_every_swapped_pair_of_images_is_found(validations, loadable):
    found = {each.path for each in validations if each.ok and "SWAPPED_IMAGES" in str(each.findings)}
    images = {str(path): written.get("container", {}).get("amd64", {}) for path, written in loadable}
    assert found == {path for path, pair in images.items() if pair.get("gpu", "").endswith("-cpu")}


def test_the_schema_accepts_those_without_stray_keys(validations, loadable):
    stray = {each.path for each in validations if "STRAY_KEY" in str(each.findings)}
    validator = jsonschema.Draft7Validator(schema())
    assert [
        path for path, written in loadable if str(path) not in stray and not validator.is_valid(written)
    ] == []

"""The manual's commands run as they are written, in a copy of the repository and with an empty home."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from support.manual_pages import PAGES, Block, blocks_of
from support.manual_reader import Reader, steps_of
from support.manual_stages import STAGES
from support.models import ROOT
from uv import find_uv_bin

import mlmodelscope

# What stands in for each placeholder, in this order. The page's stage supplies the names in braces.
SWAPS = {
    "docker login registry.example.com": "docker login {image_registry} --username=reader --password=none",
    "registry.example.com": "{image_registry}",
    "models.example.com": "localhost",
    "ssh://second.example.com": "{second.docker_host}",
    "ssh://third.example.com": "{third.docker_host}",
    "third.example.com": "{third.address}",
    "10.0.0.1": "{first.address}",
    "s3://zoo/": "s3://{bucket}/",
    "https://git.example.com/tokenizers.git": "file://{repository}",
}
# The start of each line that is left out, and why.
NOT_RUN = {
    "scripts/test": "It is the command that runs these tests",
    'eval "$(scripts/make-base-image': "It takes minutes; `base_image` and `old_python_base` run it once",
    "conda create": "It needs conda's installer; .ci/install gets the same Pythons through micromamba",
    'export PATH="$PATH:$(conda': "It needs conda too",
}
DIAGRAMS = ("manifest -> registry", "a b c")
# These set the product up, install another framework, build images or start clusters.
SLOW = {"README", "building", "deploying", "frameworks", "kubernetes", "walkthrough"}
CLONED = ("examples", "scripts", "src", "tests/photos", "LICENSE", "README.md", "pyproject.toml", "uv.lock")
# A part of a manifest is checked with whichever of these keys it lacks.
REST_OF_A_MANIFEST = {
    "name": "sample",
    "framework": {"name": "Onnxruntime", "version": "^1.17"},
    "inputs": [{"type": "image"}],
    "output": {"type": "raw"},
    "model": {"graph_path": "model.onnx"},
}
BLOCKS = [block for page in PAGES for block in blocks_of(page)]


@pytest.fixture
def reader(tmp_path, warm_cache):
    for name in CLONED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / "tree" / name)
    packages = subprocess.check_output([find_uv_bin(), "cache", "dir"], text=True).strip()
    own_programs = Path(sys.executable).parent
    environment = os.environ | {
        "PATH": os.pathsep.join(each for each in os.get_exec_path() if Path(each) != own_programs),
        "UV_CACHE_DIR": packages,
        "DOCKER_CONFIG": os.environ.get("DOCKER_CONFIG", str(Path.home() / ".docker")),
    }
    reader = Reader(tmp_path, environment)
    (tmp_path / "tree").replace(reader.clone)
    for name in ("modelscope", "python"):
        reader.install(name, own_programs / name)
    return reader


@pytest.fixture
def bare_engines(site):
    """Engines that are in no swarm. A stage may add more."""
    site.manager.docker("swarm", "leave", "--force", check=False)
    engines = [site.manager]
    yield engines
    for engine in engines:
        engine.docker("swarm", "leave", "--force", check=False)


def as_typed(block, places):
    text = "".join(line for line in block.text.splitlines(True) if not line.startswith(tuple(NOT_RUN)))
    for placeholder, local in SWAPS.items():
        if placeholder in text:
            text = text.replace(placeholder, local.format_map(places))
    return replace(block, text=text or ":\n")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (Path(page).stem in SLOW))
        for page in PAGES
        if steps_of(blocks_of(page))
    ],
)
def test_a_page_works_as_written(page, reader, request):
    if stage := STAGES.get(page):
        stage(*map(request.getfixturevalue, inspect.signature(stage).parameters))
    reader.follow(steps_of([as_typed(block, reader.places) for block in blocks_of(page)]))


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "false\ntrue\n", "failed"),
        ("sh", "modelscope registry serve --no-such-option\n", "failed"),
        ("python", "1 / 0\n", "ZeroDivisionError"),
        ("console", "$ echo cat\ndog\n", "but it printed"),
        ("console", "$ echo 'error [A]'\nerror [A]\n", "failed"),
    ],
)
def test_a_page_that_is_wrong_fails(reader, language, text, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(steps_of([Block("page.md", 1, language, text)]))


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.language == "yaml"], ids=str)
def test_a_manifest_or_a_part_of_one_is_valid(block, tmp_path):
    keys = yaml.safe_load(block.text) or {}
    rest = (
        {} if "name" in keys else {key: REST_OF_A_MANIFEST[key] for key in REST_OF_A_MANIFEST.keys() - keys}
    )
    if "outputs" in keys:
        rest.pop("output", None)
    (tmp_path / "shown.yml").write_text(block.text + (yaml.safe_dump(rest) if rest else ""))
    (report,) = mlmodelscope.validate(tmp_path / "shown.yml")
    assert {finding.code for finding in report.findings} <= {"NO_LICENSE", "NO_CHECKSUM"}, report.findings


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.language == "json"], ids=str)
def test_json_is_well_formed(block):
    assert isinstance(json.loads(block.text), dict)


def test_every_block_is_run_checked_or_a_diagram():
    known = {"sh", "console", "python", "text", "yaml", "json"}
    others = [block for block in BLOCKS if block.language not in known]
    assert [str(block) for block in others if not block.text.startswith(DIAGRAMS)] == []
    fences = sum(len(re.findall("```|~~~", (ROOT / page).read_text())) for page in PAGES)
    assert fences == 2 * len(BLOCKS)


@pytest.mark.parametrize("listed", [*NOT_RUN, *SWAPS, *DIAGRAMS])
def test_what_is_listed_is_still_in_the_manual(listed):
    assert any(listed in block.text for block in BLOCKS)


@pytest.mark.parametrize("page", [*PAGES, "docs/performance.md"])
def test_links_lead_somewhere(page):
    prose = re.sub(r"(`+).*?\1", "", (ROOT / page).read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], target

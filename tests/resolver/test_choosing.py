import itertools
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from support.shelves import CPU_ONLY, recipe, write_framework, write_model

from mlmodelscope.api.finding import read_frameworks
from mlmodelscope.api.resolving import find_model, resolve
from mlmodelscope.errors import InputError, ManifestError, ResolutionError
from mlmodelscope.manifests.builtin import builtin_frameworks
from mlmodelscope.platforms import Platform
from mlmodelscope.resolver.frameworks import Target
from mlmodelscope.resolver.resolution import resolve_document


@pytest.fixture
def frameworks(tmp_path):
    folder = tmp_path / "frameworks"
    for version in ("0.1.0", "0.1.5", "0.2.0", "1.9.0", "1.10.0", "1.12.0-rc.1", "2.0.0"):
        write_framework(folder, version)
    write_framework(folder, "1.11.0", container={"ppc64le": {"cpu": "images.invalid/power"}})
    write_framework(folder, "1.99.0", name="Other")
    return folder


def verdicts(resolution):
    return {candidate.version: candidate.verdict for candidate in resolution.candidates}


@pytest.mark.parametrize(
    ("wants", "version"),
    [
        ("^0.1", "0.1.5"),
        ("^1", "1.10.0"),
        ("1.9", "1.9.0"),
        ("latest", "2.0.0"),
        ("^1.12.0-rc", "1.12.0-rc.1"),
    ],
)
def test_the_highest_match_wins(tmp_path, frameworks, wants, version):
    resolution = resolve(write_model(tmp_path, wants=wants), frameworks=frameworks, arch="amd64")
    assert resolution.framework.manifest.version == version
    assert resolution.container.image == f"images.invalid/flow:{version}-amd64"


def test_every_candidate_has_its_reason(tmp_path, frameworks):
    resolution = resolve(write_model(tmp_path), frameworks=frameworks, arch="amd64")
    assert list(verdicts(resolution).items()) == [
        ("2.0.0", "range"),
        ("1.12.0-rc.1", "prerelease"),
        ("1.11.0", "platform"),
        ("1.10.0", "chosen"),
        ("1.9.0", "lower"),
        ("0.2.0", "range"),
        ("0.1.5", "range"),
        ("0.1.0", "range"),
    ]


def test_the_command_prints_the_answer_and_notes_a_higher_version_on_stderr(tmp_path, frameworks, cli):
    finished = cli(
        "resolve", write_model(tmp_path), "--frameworks", frameworks, "--arch", "aarch64", "--json"
    )
    assert json.loads(finished.stdout) == {
        "model": {"name": "net", "version": "1.0.0"},
        "framework": {"name": "Flow", "version": "1.10.0", "constraint": "^1"},
        "platform": {"system": "linux", "arch": "arm64", "device": "cpu"},
        "container": {"image": "images.invalid/flow:1.10.0-arm64", "source": "framework"},
        "resources": [{"role": "graph", "url": "https://models.invalid/graph.onnx"}],
    }
    assert "Flow 1.11.0 matches and is higher" in finished.stderr
    assert "linux/ppc64le/cpu" in finished.stderr


def test_explain_shows_the_losers(tmp_path, frameworks, command):
    arguments = "resolve", write_model(tmp_path), "--frameworks", frameworks, "--explain"
    rows = [line.split()[:3] for line in command(*arguments).out.splitlines()]
    assert ["Flow", "1.12.0-rc.1", "prerelease"] in rows
    assert len(command(*arguments, "--json").json["candidates"]) == 8


@pytest.mark.parametrize(
    ("keys", "options", "code", "listed"),
    [
        ({"wants": "24.01"}, {}, "NO_MATCHING_VERSION", ["0.1.0", "2.0.0", "outside 24.01"]),
        ({}, {"device": "gpu"}, "NO_CONTAINER", ["1.10.0", "only for linux/amd64/cpu, linux/arm64/cpu"]),
        ({}, {"needs_recipe": True}, "NO_CONTAINER", ["has a recipe"]),
        ({}, {"system": "darwin"}, "NO_CONTAINER", ["has a recipe for darwin"]),
        ({"framework": "Flo"}, {}, "UNKNOWN_FRAMEWORK", ["Flow 0.1.0", "Other 1.99.0"]),
    ],
)
def test_a_failure_lists_what_exists(tmp_path, frameworks, keys, options, code, listed):
    with pytest.raises(ResolutionError) as failure:
        resolve(write_model(tmp_path, **keys), frameworks=frameworks, **options)
    assert failure.value.code == code
    assert [text for text in listed if text not in str(failure.value)] == []


def test_the_order_of_files_never_matters(tmp_path, frameworks):
    model, target = find_model(write_model(tmp_path)), Target(Platform("linux", "amd64"))
    versions = read_frameworks(sorted(frameworks.glob("Flow-1.*")))
    answers = [resolve_document(model, order, target) for order in itertools.permutations(versions)]
    assert all(answer == answers[0] for answer in answers)


def test_a_true_tie_is_an_error_but_a_copy_or_another_platform_is_not(tmp_path, frameworks):
    model = write_model(tmp_path)
    write_framework(frameworks, "1.10.0", file="copy.yml")
    write_framework(frameworks, "1.10", file="amd64-only.yml", container=CPU_ONLY)
    assert resolve(model, frameworks=frameworks, arch="arm64").framework.manifest.version == "1.10.0"
    with pytest.raises(ResolutionError, match=r"amd64-only\.yml") as failure:
        resolve(model, frameworks=frameworks, arch="amd64")
    assert failure.value.code == "AMBIGUOUS_FRAMEWORK"


def test_a_manifests_container_supersedes_only_where_it_names_one(tmp_path, frameworks):
    model = write_model(tmp_path, container={"x86_64": {"cpu": "images.invalid/own"}})
    own = resolve(model, frameworks=frameworks, arch="amd64")
    assert (own.container.image, own.container.source) == ("images.invalid/own", "manifest")
    assert own.framework.manifest.version == "1.11.0"
    elsewhere = resolve(model, frameworks=frameworks, arch="arm64")
    assert elsewhere.container.source == "framework"
    assert "for amd64/cpu but not for arm64/cpu" in elsewhere.notes[-1]
    ignored = resolve(model, frameworks=frameworks, arch="x86_64", framework_container=True)
    assert ignored.container.image == "images.invalid/flow:1.10.0-amd64"


def test_a_recipe_serves_its_own_platforms_under_an_unpullable_name(tmp_path):
    folder, model = tmp_path / "frameworks", write_model(tmp_path, framework="my flow")
    write_framework(folder, "1.2.0+cu1", "My-Flow", recipe=recipe(platforms=["linux/x86_64", "darwin/arm64"]))
    write_framework(folder, "1.1.0", "My-Flow", recipe=recipe(gpu_packages=["six"], substitute="1.0.9"))
    cpu = resolve(model, frameworks=folder, arch="amd64")
    assert cpu.container.image == "mlmodelscope.invalid/my_flow:1.2.0_cu1-amd64-cpu"
    assert resolve(model, frameworks=folder, system="macos", arch="arm64").to_json()["container"] is None
    gpu = resolve(model, frameworks=folder, arch="amd64", device="gpu")
    assert verdicts(gpu) == {"1.2.0+cu1": "platform", "1.1.0": "chosen"}
    assert gpu.to_json()["framework"]["substitute"] == "1.0.9"


def test_the_built_in_model_resolves_to_the_highest_built_in_runtime():
    versions = [framework.manifest.version for framework in builtin_frameworks("ONNXRuntime")]
    resolution = resolve("ResNet_50@^1", arch="amd64")
    assert len(versions) >= 3
    assert resolution.framework.manifest.version == max(versions, key=lambda v: [*map(int, v.split("."))])
    assert resolution.model.origin.kind == resolution.framework.origin.kind == "builtin"


def test_resolving_writes_nothing_and_imports_nothing_heavy(home):
    script = "import sys, mlmodelscope.cli.main as m; m.main(['resolve', 'resnet-50']); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "mlmodelscope.resolver.resolution" in modules
    assert not modules & {"requests", "numpy", "docker", "boto3", "starlette", "jinja2", "PIL", "tqdm"}
    assert list(home.iterdir()) == []


def test_a_folder_with_one_model_is_that_model(tmp_path):
    write_model(tmp_path / "one")
    assert find_model(tmp_path / "one").manifest.name == "net"
    write_model(tmp_path / "one", name="second")
    with pytest.raises(ResolutionError, match="holds several models"):
        find_model(tmp_path / "one")


def test_wrong_references_are_named(tmp_path, frameworks):
    with pytest.raises(ResolutionError, match=r"Did you mean resnet-50"):
        resolve("resnet50")
    with pytest.raises(ResolutionError, match=r"1\.5\.0 +range +outside \^9"):
        resolve("resnet-50@^9")
    with pytest.raises(InputError, match="not a version range"):
        resolve("resnet-50@newest")
    with pytest.raises(InputError, match="not a platform"):
        resolve("resnet-50", device="tpu")
    with pytest.raises(ManifestError, match="cannot read the file"):
        resolve(str(tmp_path / "absent.yml"))
    with pytest.raises(ManifestError, match="is a framework manifest"):
        resolve(frameworks / "Flow-2.0.0.yml")
    with pytest.raises(ManifestError, match="holds no framework manifest"):
        resolve("resnet-50", frameworks=write_model(tmp_path))


def test_a_manifest_at_a_url_finds_its_files_beside_it(tmp_path, frameworks, settings, shelf_server):
    (tmp_path / "hooks.py").write_text("def after_postprocess(ctx, data):\n    return data\n")
    write_model(tmp_path, file="net.yml", model={"graph_path": "graph.onnx"}, hooks="hooks.py")
    url = f"{shelf_server}/net.yml?signature=secret"
    resolution = resolve(url, frameworks=frameworks, settings=settings)
    assert [resource.url for resource in resolution.resources] == [f"{shelf_server}/graph.onnx"]
    assert resolution.model.hooks.names == {"after_postprocess"}
    assert "secret" not in resolution.model.origin.location
    assert resolve(url, frameworks=frameworks, settings=replace(settings, offline=True)) == resolution

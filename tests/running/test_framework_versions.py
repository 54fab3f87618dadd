import sys

import pytest
from support.models import CAT, COLORS, write_model

import mlmodelscope

REPORT_VERSIONS = """
    import sys, onnxruntime
    def postprocess(ctx, data):
        return [[onnxruntime.__version__, "%d.%d" % sys.version_info[:2], data[0][0]]]
"""


def framework_file(folder, version, python, package):
    path = folder / "framework.yml"
    path.write_text(
        f"name: Onnxruntime\nversion: {version}\n"
        f"recipe: {{adapter: onnxruntime, python: '{python}', packages: [{package}],"
        " platforms: [linux/amd64, linux/arm64, darwin/amd64, darwin/arm64]}\n"
    )
    return path


@pytest.mark.parametrize(
    ("constraint", "version"), [("~1.17", "1.17.3"), ("<1.30", "1.23.2"), ("1.32", "1.32.0")]
)
def test_the_worker_imports_the_version_chosen(start, need_python, constraint, version):
    need_python(">=3.11,<3.13")
    model = start(framework=constraint, postprocess=REPORT_VERSIONS)
    assert model.resolution.framework.manifest.version == version
    assert model.predict([1, 2, 3])[0] == version


def test_a_substitute_runs_in_place_of_the_version_that_is_lacking(start, need_python):
    need_python(">=3.7,<3.9")
    assert start(framework="1.7.1", postprocess=REPORT_VERSIONS).predict([1, 2, 3])[0] == "1.7.0"


def test_the_worker_runs_on_python_36(warm, need_python, tmp_path):
    need_python("3.6")
    frameworks = framework_file(tmp_path, "1.10.0", "3.6", "onnxruntime==1.10.0")
    manifest = write_model(tmp_path, framework="1.10", postprocess=REPORT_VERSIONS)
    with mlmodelscope.load(manifest, frameworks=frameworks, trust_code=True) as model:
        version, python, doubled = model.predict([1, 2, 3])
    assert (version, python, doubled.tolist()) == ("1.10.0", "3.6", [2, 4, 6])


def test_images_and_all_six_hooks_run_on_python_36(warm, need_python, tmp_path):
    need_python("3.6")
    frameworks = framework_file(tmp_path, "1.17.0", "3.6", "onnxruntime==1.10.0")
    frameworks.write_text(frameworks.read_text().replace("recipe: {", "recipe: {substitute: 1.10.0, "))
    with mlmodelscope.load(COLORS / "hooks.yml", frameworks=frameworks, trust_code=True) as model:
        assert model.predict(CAT)["color"] == "brown"
    with mlmodelscope.load(COLORS / "automatic.yml", frameworks=frameworks) as model:
        assert model.predict(CAT)[0]["label"] == "brown"


def test_a_recipe_that_installs_another_version_is_refused(runtime, tmp_path):
    frameworks = framework_file(tmp_path, "1.31.0", ">=3.11", "onnxruntime==1.32.0")
    with pytest.raises(
        mlmodelscope.ModelError, match=r"imported Onnxruntime 1\.32\.0, but 1\.31\.0"
    ) as raised:
        mlmodelscope.load(write_model(tmp_path), frameworks=frameworks, runtime=runtime)
    assert raised.value.code == "FRAMEWORK_VERSION_MISMATCH"


def test_a_failed_install_leaves_no_environment(home, tmp_path):
    python = f"3.{sys.version_info.minor}"
    frameworks = framework_file(tmp_path, "1.31.0", python, "onnxruntime==0.0.999")
    with pytest.raises(mlmodelscope.SetupError, match=r"onnxruntime==0\.0\.999"):
        mlmodelscope.load(write_model(tmp_path), frameworks=frameworks)
    assert not [path for path in (home / "environments").iterdir() if path.is_dir()]

import pytest
from support.manifest_texts import codes, findings, load, manifest

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.documents import Origin
from mlmodelscope.manifests.loading import load_file, load_model


def hook(name, body="return data", parameters="ctx, data"):
    return f"{name}: |\n  def {name}({parameters}):\n    {body}\n"


def automatic(text):
    hooks = load(text).hooks
    return hooks.automatic_preprocess, hooks.automatic_postprocess


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ("", (True, True)),
        (hook("preprocess"), (False, False)),
        (hook("preprocess") + "postprocess: auto", (False, True)),
        (hook("postprocess") + "preprocess: auto", (True, False)),
        (hook("postprocess") + "preprocess: none", (False, False)),
        ("postprocess: none", (True, False)),
        (hook("after_preprocess") + hook("before_postprocess", "pass", ""), (True, True)),
        (hook("load", "pass", "ctx"), (True, True)),
    ],
)
def test_which_sides_stay_automatic(top, expected):
    assert automatic(manifest(top)) == expected


@pytest.mark.parametrize("size", ["dimensions: [3, 8, 6]", "max_dimension: 8", "min_dimension: 8"])
def test_a_lone_postprocess_hook_may_not_drop_the_resizing(size):
    assert codes(manifest(hook("postprocess"), swap=("dimensions: [3, 8, 6]", size))) == ["DROPPED_STEP"]
    unsized = manifest(hook("postprocess"), swap=("dimensions: [3, 8, 6]", "layout: CHW"))
    assert automatic(unsized) == (False, False)


@pytest.mark.parametrize(
    ("name", "declared", "other"),
    [
        ("postprocess", {"inputs": "mean: 128"}, "preprocess"),
        ("postprocess", {"inputs": "std: 255"}, "preprocess"),
        ("preprocess", {"output": "probabilities_transform: softmax"}, "postprocess"),
    ],
)
def test_a_lone_hook_may_not_drop_a_declared_step_silently(name, declared, other):
    (finding,) = findings(manifest(hook(name), **declared))
    assert (finding.level, finding.code) == ("error", "DROPPED_STEP")
    assert f"`{other}: auto`" in finding.hint and f"`{other}: none`" in finding.hint
    for word in ("auto", "none"):
        assert codes(manifest(f"{hook(name)}{other}: {word}", **declared)) == []


def test_a_small_mean_is_only_descriptive_under_a_preprocess_hook():
    assert codes(manifest(hook("preprocess"), inputs="mean: 0.5")) == []
    assert codes(manifest(hook("postprocess") + "preprocess: auto", inputs="mean: 0.5")) == ["MEAN_UNITS"]


@pytest.mark.parametrize("indicator", ["|", "|- # note", ">"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("rest", ["", "\n", "\n# note\nmax_batch: 2\n", "\n\n\nmax_batch: 2"])
def test_sources_keep_the_manifests_line_numbers(indicator, line_end, rest):
    text = manifest() + f"load: {indicator}\n\n  import os\n\n  def load(ctx):\n    raise os.error{rest}"
    (source,) = load(text.replace("\n", line_end)).hooks.sources
    assert source.filename == "m.yml"
    line = source.first_line + source.code.splitlines().index("  raise os.error")
    assert text.splitlines()[line - 1] == "    raise os.error"


def test_hooks_are_never_run(tmp_path):
    marker = tmp_path / "ran"
    load(manifest(f"load: |\n  open({str(marker)!r}, 'w')\n  def load(ctx): pass"))
    assert not marker.exists()


@pytest.mark.parametrize(
    ("top", "level", "code", "on_line"),
    [
        (
            "preprocess: >\n  import os\n  def preprocess(ctx, data):\n    return 1",
            "error",
            "FOLDED_HOOK",
            ">",
        ),
        ("preprocess: >\n  def preprocess(ctx, data):\n    return 1", "warning", "FOLDED_HOOK", ">"),
        ("preprocess: >\n  code...", "error", "HOOK_SYNTAX", "code..."),
        (hook("preprocess", "x = 1\n    return x +* 2"), "error", "HOOK_SYNTAX", "+*"),
        ("load: |\n  def load(ctx): pass\n  return 1", "error", "HOOK_SYNTAX", "return 1"),
        ("preprocess: |\n  def pre_process(ctx, data): return 1", "error", "HOOK_UNDEFINED", "preprocess"),
        ("preprocess: hooks.py", "error", "HOOK_UNDEFINED", "hooks.py"),
        (hook("preprocess", parameters="data"), "error", "HOOK_SIGNATURE", "def"),
        (hook("after_postprocess", parameters="data"), "error", "HOOK_SIGNATURE", "def"),
        ("load: |\n  async def load(ctx): pass", "error", "HOOK_SIGNATURE", "async"),
        (
            hook("preprocess") + "  def postprocess(ctx, data): return 1",
            "error",
            "MISPLACED_HOOK",
            "postprocess",
        ),
        (
            hook("preprocess") + hook("postprocess", "print(data)"),
            "warning",
            "HOOK_RETURNS_NOTHING",
            "postpro",
        ),
        (hook("preprocess", "return qsl[int(data)]"), "warning", "HOOK_UNKNOWN_NAME", "qsl"),
        (hook("preprocess", "import six; return six"), "warning", "UNLISTED_IMPORT", "six"),
        (
            "modality: general\n" + hook("preprocess") + hook("postprocess", "return data[0].tolist()"),
            "warning",
            "HOOK_RETURNS_NUMBERS",
            "tolist",
        ),
    ],
)
def test_mistakes_in_hooks(top, level, code, on_line):
    (finding,) = findings(manifest(top))
    assert (finding.level, finding.code) == (level, code)
    assert on_line in finding.source


def test_a_syntax_error_is_marked_at_its_column_in_the_manifest():
    (finding,) = findings(manifest(hook("preprocess", "return 1 $ 2")))
    assert finding.source[finding.column - 1] == "$"


@pytest.mark.parametrize(
    "top",
    [
        hook("preprocess", "return data.cuda(async=True)"),
        hook("preprocess", "return [n for size in data if (n := size)]", "ctx, data, extra=1"),
        hook("preprocess", "return '\\d' is 1"),
        "preprocess: |\n  preprocess = lambda ctx, data: data",
        "preprocess: |\n  from os.path import *\n  def preprocess(ctx, data): return join(data)",
        "preprocess: |\n  class A: pass\n  def load(p): return A\n  def preprocess(*a): return load(a)",
    ],
)
def test_sound_python_draws_no_finding(top):
    assert codes(manifest(top)) == []
    assert load(manifest(top)).hooks.names == {"preprocess"}


def test_only_the_fixed_table_adds_packages_and_a_listed_one_keeps_its_pin():
    body = "import PIL.Image, cv2, scipy, sklearn; return 1"
    hooks = load(manifest(hook("preprocess", body) + "requirements: [Pillow==9.5, opencv-python]")).hooks
    assert hooks.packages == ("Pillow==9.5", "opencv-python", "scipy")


@pytest.mark.parametrize(
    "requirement",
    [
        "--index-url=http://127.0.0.1",
        "-r x",
        "a @ http://127.0.0.1/a",
        "./a",
        "a.whl",
        "a.tar.gz[x]",
        "a\\n-e .",
    ],
)
def test_a_requirement_is_never_an_option_url_or_path(requirement):
    assert codes(manifest(f'requirements: ["{requirement}"]')) == ["BAD_REQUIREMENT"]


FILE = b"from json import load\nimport cv2\n\ndef postprocess(ctx, data):\n    return data\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/hooks.py").write_bytes(b"\xef\xbb\xbf" + FILE.replace(b"\n", b"\r\n"))
    (tmp_path / "outside.py").write_bytes(FILE)
    (tmp_path / "model/link.py").symlink_to(tmp_path / "outside.py")
    return tmp_path / "model"


def test_a_hooks_file_is_read_beside_the_manifest(folder):
    (folder / "m.yml").write_text(manifest("hooks: hooks.py\npreprocess: auto"))
    hooks = load_file(folder / "m.yml").hooks
    (source,) = hooks.sources
    assert (source.code, source.filename, source.first_line) == (FILE.decode(), str(folder / "hooks.py"), 1)
    assert (hooks.names, hooks.packages) == ({"postprocess"}, ("opencv-python-headless",))
    assert (hooks.automatic_preprocess, hooks.automatic_postprocess) == (True, False)


@pytest.mark.parametrize("name", ["../outside.py", "link.py", "{folder}/../outside.py"])
def test_only_a_file_manifest_may_reach_outside_its_folder(folder, name):
    text = manifest(f"hooks: {name.format(folder=folder)}\npreprocess: none")
    assert codes(text, Origin("file", "m.yml", folder)) == []
    assert codes(text, Origin("remote", "m.yml", folder)) == ["HOOKS_FILE"]


def test_without_a_folder_the_caller_supplies_the_hooks_file():
    text = manifest("hooks: hooks.py\npreprocess: auto").encode()
    origin = Origin("url", "http://127.0.0.1/m.yml")
    assert load_model(text, origin, {"hooks.py": FILE}.__getitem__).hooks.names == {"postprocess"}
    with pytest.raises(ManifestError, match="no folder"):
        load_model(text, origin)


@pytest.mark.parametrize(
    ("content", "top", "code", "file", "line"),
    [
        (b"x = 1\ndef load(ctx)\n", "", "HOOK_SYNTAX", "hooks.py", 2),
        (b"def load(ctx): pass\ndef preproces(ctx, data): return 1\n", "", "MISSPELT_HOOK", "hooks.py", 2),
        (b"x = 1\n", "", "HOOK_UNDEFINED", "m.yml", 18),
        (b"\xff\xfe\x00", "", "HOOKS_FILE", "m.yml", 18),
        (FILE, "postprocess: auto\npreprocess: auto", "CONFLICTING_KEY", "m.yml", 19),
    ],
)
def test_mistakes_in_a_hooks_file(folder, content, top, code, file, line):
    (folder / "hooks.py").write_bytes(content)
    (finding,) = findings(manifest(f"hooks: hooks.py\n{top}"), Origin("file", "m.yml", folder))
    assert (finding.code, finding.path.rpartition("/")[2], finding.line) == (code, file, line)

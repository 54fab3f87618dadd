import codecs

import pytest
from support.manifest_texts import CLEAN, ORIGIN, codes, load, manifest

from mlmodelscope.errors import ModelError
from mlmodelscope.manifests.loading import findings_of, load_file, load_model, manifest_files
from mlmodelscope.predictor.labels import read_labels

TEXT = manifest("description: Café ☕\nload: |\n  import os\n  def load(ctx):\n    return os")
FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "trailing-marker": lambda text: (text + "---\n").encode(),
}


@pytest.mark.parametrize("save", FORMS.values(), ids=FORMS)
def test_encodings_and_line_ends_change_nothing(save):
    document = load_model(save(TEXT), ORIGIN)
    assert (document.manifest, document.hooks) == (load(TEXT).manifest, load(TEXT).hooks)
    wrong = TEXT.replace("name", "nmae", 1).replace("def load", "def load load")
    assert findings_of(save(wrong), ORIGIN) == findings_of(wrong.encode(), ORIGIN)


@pytest.mark.parametrize("save", [form for name, form in FORMS.items() if name != "trailing-marker"])
@pytest.mark.parametrize("end", ["", "\n", "\n\n  \n"])
def test_label_files_as_people_save_them(save, end, tmp_path):
    (tmp_path / "labels.txt").write_bytes(save("café, noir\n\nthé" + end))
    assert read_labels(tmp_path / "labels.txt") == ("café, noir", "", "thé")


def test_anchors_and_merge_keys():
    shared = "first: &first {mean: 100, scale: 2}\nx-second: &second {mean: 50, layout: CHW}\n"
    text = shared + manifest(inputs="<<: [*first, *second]\nscale: 4")
    assert codes(text) == []
    assert load(text).manifest == load(manifest(inputs="mean: 100\nscale: 4\nlayout: CHW")).manifest


def test_another_encoding_is_refused_at_its_line():
    (finding,) = findings_of(TEXT.replace("☕", "").encode("cp1252"), ORIGIN)
    assert (finding.code, finding.line) == ("NOT_TEXT", 18)


def test_folders_are_searched_for_both_suffixes_without_dotfiles(tmp_path):
    names = ["b é/modèle un.yaml", "a.yml", "C.YML", "._a.yml", ".github/ci.yml", "notes.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(CLEAN)
    files = manifest_files([tmp_path, tmp_path / "a.yml"])
    assert [str(file.relative_to(tmp_path)) for file in files] == ["C.YML", "a.yml", "b é/modèle un.yaml"]
    assert load_file(files[2]).origin.folder == tmp_path / "b é"


def laughs(levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 x", *lines])


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (CLEAN + "#" * (1 << 20), "TOO_LARGE"),
        ("a: " + "[" * 500_000, "TOO_DEEP"),
        ("- " * 400_000, "TOO_DEEP"),
        ("a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99)), "TOO_DEEP"),
        (laughs(30), "TOO_MANY_VALUES"),
        ("a: [" + "1," * 60_000 + "]", "TOO_MANY_VALUES"),
        ("a: &a [*a]", "YAML_SYNTAX"),
        ("", "NOT_A_MANIFEST"),
        ("- a list", "NOT_A_MANIFEST"),
        ("\0\1\2", "NOT_TEXT"),
        (manifest("load: x = " + "-" * 100_000 + "1"), "HOOK_SYNTAX"),
        (manifest("load: x = " + "1+" * 200_000 + "1"), "HOOK_SYNTAX"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_past_a_limit_or_no_manifest_is_refused(text, code):
    assert codes(text) == [code]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('["a", "b",]', "is not JSON: .* column 1[01]"),
        ('{"id2label": {"0": "a", "2": "c"}}', "no text for class 1"),
        ('["a", null]', "no text for class 1"),
        ("7", "holds no labels"),
    ],
)
def test_a_wrong_json_label_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "labels.json").write_text(content)
    with pytest.raises(ModelError, match=cause):
        read_labels(tmp_path / "labels.json")

import random

import yaml
from hypothesis import given, strategies as st
from support.manifest_texts import MD5, ORIGIN, manifest

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.collection import Collection, located_resources
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.manifests.loading import load_model, read
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.shapes import accepted_keys, sections

# Loading trims the end of a text, and keeps one word for drafts.
prose = st.text(max_size=30).map(str.rstrip).filter(lambda text: text != "FILL_IN")
tricky = prose | st.sampled_from(["null", "~", "yes", "1.10", "1e-5", "0x1F", "*a", "a: b", "2020-01-02"])
versions = st.lists(st.integers(0, 30).map(str), min_size=1, max_size=3).map(".".join)
channel_values = st.sampled_from([1, 3]).flatmap(lambda n: st.tuples(*[st.floats(1.5, 255)] * n))
side = st.integers(1, 2048)
images = st.fixed_dictionaries(
    {"layout": st.sampled_from(["CHW", "HWC"])},
    optional={
        "color_mode": st.sampled_from(["RGB", "BGR"]),
        "dimensions": st.tuples(st.just(3), side, side),
        "mean": channel_values,
        "scale": channel_values,
        "input_layer": tricky.filter(bool),
    },
).map(lambda parameters: {"type": "image", "parameters": parameters})
outputs = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["classification", "boundingbox", "raw"]),
        "description": tricky,
        "parameters": st.fixed_dictionaries(
            {}, optional={"label_offset": st.integers(-2, 2), "scale_width": st.floats(1e-9, 1e20)}
        ),
    }
)
manifests = st.fixed_dictionaries(
    {
        "name": st.from_regex(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,20}", fullmatch=True),
        "framework": st.fixed_dictionaries(
            {
                "name": st.sampled_from(["PyTorch", "Caffe", "TensorFlow"]),
                "version": st.tuples(st.sampled_from(["", "^", "~", ">=", ">", "!="]), versions).map("".join),
            }
        ),
        "inputs": st.lists(images | st.just({"type": "raw"}), min_size=1, max_size=3),
        "outputs": st.lists(outputs, min_size=1, max_size=3),
        "model": st.fixed_dictionaries({"graph_path": st.just("é x.onnx"), "is_archive": st.booleans()}),
    },
    optional={
        "version": versions,
        "description": tricky,
        "attributes": st.dictionaries(tricky, tricky, max_size=3),
        "hidden": st.booleans(),
        "load": st.just("def load(ctx):\n    return None"),
    },
).map(Manifest.model_validate)


@given(manifests, st.booleans(), st.booleans())
def test_dump_then_load_is_the_identity(original, with_defaults, flow):
    data = original.model_dump(mode="json", exclude_defaults=not with_defaults)
    text = yaml.safe_dump(data, default_flow_style=flow, encoding="utf-8")
    assert load_model(text, ORIGIN).manifest == original


FULL = manifest(
    "container: {amd64: {cpu: a/b}}\nattributes: {a: b}\nreferences: [a]\nrequirements: [six]\n"
    "preprocess: auto\npostprocess: |\n  import os\n  def postprocess(ctx, data):\n    return data",
    inputs="mean: [123, 117, 104]\nresize: center_crop\nshorter_side: 9",
    output=f"features_url: http://127.0.0.1/l\nfeatures_checksum: {MD5}\nlayer_name: prob",
    files="extra: [{path: a, name: b}]",
)
RECIPE = "name: A\nversion: 1\nrecipe: {adapter: a, python: '3.8', packages: [a], platforms: [linux/amd64]}\n"
KEYS = sorted({key for _, section in sections(Manifest) for key in accepted_keys(section)})
VALUES = [
    None, "", 0, -1, 1e400, "9" * 5000, True, "FILL_IN", "auto", "image", "feature", "raw", "PyTorch",
    "\0", "²", "git::x", "http://[", "a.py",
    [], {}, [[]], [None], [{}], [1, 2, 3, 4], [1, "x"], {"type": "image"}, {"": []},
]  # fmt: skip


def check_findings_not_crashes(text):
    reading = read(text, ORIGIN)
    assert all(each.line >= 1 and each.column >= 1 and str(each) for each in reading.findings)
    try:
        reading.document()
    except ManifestError as error:
        assert error.code in {each.code for each in reading.findings if each.level == "error"}
    if isinstance(reading.draft, ModelDocument):
        located_resources(reading.draft, reading.report)
    if reading.draft:
        Collection().check_identity(reading.draft, reading.report)


def test_mutated_bytes_give_findings_never_crashes():
    chance = random.Random(0)
    pieces = [
        *(bytes([byte]) for byte in b"\n\r\t :-#&*!|>[]{},'\"%?\\\0\xff0"),
        b"<<: ",
        b"&a ",
        b"*a",
        b"---\n",
    ]
    for _ in range(1500):
        text = chance.choice([FULL, FULL, RECIPE]).encode()
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(text))
            text = text[:start] + chance.choice([b"", *pieces]) + text[start + chance.choice([0, 1, 9]) :]
        check_findings_not_crashes(text)


def holders(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from holders(inner)


def test_mutated_structure_gives_findings_never_crashes():
    chance = random.Random(0)
    for _ in range(1500):
        data = yaml.load(chance.choice([FULL, FULL, RECIPE]), yaml.CSafeLoader)
        for holder in chance.choices(list(holders(data)), k=chance.randint(1, 4)):
            present = list(holder) if isinstance(holder, dict) else range(len(holder))
            if isinstance(holder, dict) and chance.random() < 0.3:
                holder[chance.choice(KEYS)] = chance.choice(VALUES)
            elif present and chance.random() < 0.2:
                del holder[chance.choice(present)]
            elif present:
                holder[chance.choice(present)] = chance.choice(VALUES)
        check_findings_not_crashes(yaml.dump(data, Dumper=yaml.CSafeDumper, encoding="utf-8"))

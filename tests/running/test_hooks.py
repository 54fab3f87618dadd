import json

import numpy as np
import pytest
from PIL import Image
from support.heads import BOX_LAYERS, FIND_RED, scene
from support.models import CHANNEL_MEANS, write_model

from mlmodelscope import InputError, ModelError

IMAGE = {"dimensions": [3, 4, 4], "layout": "CHW"}


@pytest.fixture
def picture(tmp_path):
    Image.new("RGB", (6, 10), (200, 100, 50)).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def test_wrappers_leave_automatic_processing_on(start, picture):
    model = start(
        CHANNEL_MEANS,
        image=IMAGE | {"mean": [100, 50, 25]},
        labels=["r", "g", "b"],
        output={"type": "classification"},
        before_preprocess="""
            from PIL import Image, ImageOps
            def before_preprocess(ctx, data): return ImageOps.invert(Image.open(data))
        """,
        after_preprocess="def after_preprocess(ctx, data): return data * 2",
        before_postprocess="def before_postprocess(ctx, data): return [data[0] + 1]",
        after_postprocess="def after_postprocess(ctx, data): return [[data[0][0], ctx.geometry]]",
    )
    best, geometry = model.predict(picture)
    assert best == {"index": 2, "label": "b", "score": (255 - 50 - 25) * 2 + 1}
    assert (geometry["source_size"], geometry["network_size"]) == ([6, 10], [4, 4])


def test_hooks_without_parameters_run_once_at_start_and_stop(runtime, cli, tmp_path):
    names = ["before_preprocess", "before_postprocess", "after_preprocess", "after_postprocess"]
    hooks = {name: f"def {name}(): print('@{name}')" for name in names}
    manifest = write_model(
        tmp_path, **hooks, postprocess="def postprocess(ctx, data): print('@step'); return [0]"
    )
    (tmp_path / "inputs.jsonl").write_text("[1, 2, 3]\n" * 2)
    finished = cli(
        "predict", manifest, tmp_path / "inputs.jsonl", "--json", "--trust-code", "--runtime", runtime
    )
    printed = [line[1:] for line in finished.stderr.splitlines() if line.startswith("@")]
    assert printed == [*names[:2], "step", "step", *names[2:]]
    assert [json.loads(line)["result"] for line in finished.stdout.splitlines()] == [0, 0]


@pytest.mark.parametrize("max_batch", [1, 4])
def test_original_hooks_find_files_in_dataset_and_share_state(start, tmp_path, max_batch):
    model = start(
        CHANNEL_MEANS,
        image=IMAGE,
        max_batch=max_batch,
        preprocess="""
            import numpy as np
            from PIL import Image
            sizes = []
            def preprocess(ctx, data):
                picture = Image.open(dataset[int(data)])
                sizes.append(picture.size)
                return np.asarray(picture.resize((4, 4)), np.float32).transpose(2, 0, 1)
        """,
        postprocess="""
            def postprocess(ctx, data):
                return [[size, row[0]] for size, row in zip(sizes[-len(data[0]):], data[0])]
        """,
    )
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    paths = [tmp_path / f"{width}.png" for width in range(1, 20)]
    for width, path in enumerate(paths, 1):
        Image.new("RGB", (width, 30), (width, 0, 0)).save(path, exif=on_its_side)
    results = [prediction.result for prediction in model.predict_many(paths)]
    assert results == [[[30, width], width] for width in range(1, 20)]


def test_a_lone_postprocess_hook_gets_an_image_that_is_only_laid_out(start, picture):
    identity = "(float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Identity(x) }"
    hook = "def postprocess(ctx, data): return [[data[0].shape, data[0][0, :, 0, 0].tolist()]]"
    model = start(identity, image=IMAGE | {"color_mode": "BGR"}, postprocess=hook, preprocess="none")
    assert model.predict(picture) == [[1, 3, 10, 6], [50, 100, 200]]


def test_auto_keeps_the_other_side(start, picture):
    hook = "def postprocess(ctx, data): return data[0]"
    model = start(CHANNEL_MEANS, image=IMAGE | {"scale": 50}, preprocess="auto", postprocess=hook)
    assert model.predict(picture).tolist() == [4, 2, 1]


def test_scores_in_the_modalitys_form_get_labels(start):
    hook = "def postprocess(ctx, data): return (data[0] / 8).tolist()"
    model = start(labels=["a", "b", "c"], modality="image_classification", postprocess=hook)
    assert model.predict([1, 3, 0], top_k=1) == [{"index": 1, "label": "b", "probability": 0.75}]


def test_load_may_return_the_model(start):
    model = start(load="def load(ctx): return lambda x: x * len(ctx.files)  + 1")
    assert model.predict([1.0, 2.0])["0"].tolist() == [2, 3]


def test_requirements_are_installed(runtime, start):
    hook = "import six\ndef postprocess(ctx, data): return [six.__version__]"
    assert (
        start(requirements=["six==1.16.0"], postprocess=hook, runtime=runtime).predict([1, 2, 3]) == "1.16.0"
    )


def test_a_traceback_cites_the_manifests_own_line(runtime, start):
    model = start(runtime=runtime, postprocess="def postprocess(ctx, data):\n    return 1 / 0")
    line = model.resolution.model.text.decode().splitlines().index("      return 1 / 0") + 1
    with pytest.raises(
        ModelError, match=rf'(?s)ZeroDivisionError.*manifest\.yml", line {line}.*return 1 / 0'
    ):
        model.predict([1, 2, 3])


@pytest.mark.parametrize(
    ("hook", "returned", "code", "words"),
    [
        ("preprocess", "None", "HOOK_FAILED", "returned nothing"),
        ("preprocess", "np.zeros(4, np.float32)", "HOOK_FAILED", "axis 1 is 4 for 3"),
        ("preprocess", "np.zeros(3)", "HOOK_FAILED", "float64"),
        ("preprocess", "exit(3)", "HOOK_FAILED", "SystemExit"),
        ("before_postprocess", "[data[0] * np.nan]", "MODEL_OUTPUT_CONTRACT_FAILED", "NaN"),
        ("before_postprocess", "[[[1], [2, 3]]]", "MODEL_OUTPUT_CONTRACT_FAILED", "not a tensor"),
        ("before_postprocess", "[]", "MODEL_EMPTY_OUTPUT", "returned nothing"),
        ("after_postprocess", "[float('inf')]", "MODEL_OUTPUT_CONTRACT_FAILED", "infinity"),
        ("postprocess", "None", "MODEL_EMPTY_OUTPUT", "returned nothing"),
        ("postprocess", "[1, 2]", "MODEL_OUTPUT_CONTRACT_FAILED", "one for each input"),
        ("postprocess", "{'a': 1}", "MODEL_OUTPUT_CONTRACT_FAILED", "one for each input"),
        ("postprocess", "[{'a': float('nan')}]", "MODEL_OUTPUT_CONTRACT_FAILED", "NaN"),
        ("postprocess", "[{1, 2}]", "MODEL_OUTPUT_CONTRACT_FAILED", "set"),
    ],
)
def test_what_a_hook_returns_is_checked(start, hook, returned, code, words):
    model = start(**{hook: f"import numpy as np\ndef {hook}(ctx, data): return {returned}"})
    with pytest.raises(ModelError, match=words) as raised:
        model.predict(np.ones(3, np.float32))
    assert raised.value.code == code


SCENE, RED_BOX = scene((256, 128), (64, 32, 160, 96)), [64, 32, 160, 96]
BOXES = {"type": "boundingbox", "parameters": BOX_LAYERS}
LETTERBOX = """
    import numpy as np
    from PIL import Image
    def preprocess(ctx, data):
        canvas = Image.new("RGB", (64, 64))
        canvas.paste(Image.open(data).resize((64, 32)), (0, 16))
        %s
        return np.asarray(canvas, np.float32).transpose(2, 0, 1)
"""
CROP = """
    from PIL import Image
    def before_preprocess(ctx, data):
        %s
        return Image.open(data).crop((48, 0, 176, 128))
"""
PAD = """
    import numpy as np
    def after_preprocess(ctx, data):
        %s
        return np.pad(data, [(0, 0), (32, 0), (0, 0)])
"""


@pytest.mark.parametrize(
    ("hook", "source", "call", "height"),
    [
        ("preprocess", LETTERBOX, "ctx.set_geometry((64, 64), (64, 32), (0, 16))", 64),
        ("before_preprocess", CROP, "ctx.set_geometry((128, 128), (256, 128), (-48, 0))", 64),
        ("after_preprocess", PAD, "ctx.set_geometry((64, 64), (64, 32), (0, 32))", 32),
    ],
    ids=["preprocess", "before", "after"],
)
def test_a_hook_that_moves_the_image_must_say_how(start, hook, source, call, height):
    keys = {"image": {"dimensions": [3, height, 64], "layout": "CHW"}, "output": BOXES, "postprocess": "auto"}
    assert start(FIND_RED, **keys, **{hook: source % call}).predict(SCENE)[0]["box"] == RED_BOX
    with pytest.raises(ModelError, match=f"the {hook} hook did not say") as raised:
        start(FIND_RED, **keys, **{hook: source % "pass"}).predict(SCENE)
    assert raised.value.code == "NO_GEOMETRY"


def test_fractions_from_hooks_that_set_no_geometry_span_the_source_or_the_region(runtime, start):
    model = start(
        FIND_RED,
        runtime=runtime,
        image={"layout": "CHW"},
        modality="image_object_detection",
        preprocess="""
            import numpy as np
            from PIL import Image
            def preprocess(ctx, data):
                picture = Image.open(dataset[int(data)]).resize((64, 64))
                return np.asarray(picture, np.float32).transpose(2, 0, 1)
        """,
        postprocess="def postprocess(ctx, data): return data[1].tolist(), data[2].tolist(), data[0].tolist()",
    )
    assert model.predict(SCENE)[0]["box"] == RED_BOX
    assert model.predict(SCENE, regions=[[48, 0, 176, 128]])[0]["result"][0]["box"] == RED_BOX


def test_a_size_outside_its_domain_is_the_callers_fault_even_through_a_hook(start):
    model = start(
        "(float[n, k] x) => (float[n, k] y) { y = Identity(x) }",
        inputs=[{"type": "text"}],
        contract={"inputs": [{"shape": [-1, "L"]}], "dynamic": {"L": {"max": 4}}},
        preprocess="def preprocess(ctx, data): return [ord(letter) for letter in data]",
    )
    with pytest.raises(InputError, match="axis 1 is 5, and L is 0 to 4"):
        model.predict("hello")

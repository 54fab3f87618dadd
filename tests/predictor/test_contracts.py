import json

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support.models import write_graph, write_model

import mlmodelscope
from mlmodelscope import InputError, ManifestError, ModelError
from mlmodelscope.manifests.contracts import Variant
from mlmodelscope.manifests.loading import load_file
from mlmodelscope.predictor.contracts import settle_contract
from mlmodelscope.predictor.signature import Signature, TensorInfo

CLASSIFIER = Signature(
    (TensorInfo("x", "float32", ("n", 3, 224, 224)),), (TensorInfo("y", "float32", ("n", 10)),)
)
PAIR = Signature((TensorInfo("a", "int64", (1, "p")), TensorInfo("b", "int64", (1, "q"))), None)
JOIN = "(float[n, p] a, float[n, q] b) => (float[n, r] y) { y = Concat<axis = 1>(a, b) }"


def tensors(**shapes):
    return [{"name": name, "shape": shape} for name, shape in shapes.items()]


def settle(signature, *variants, spec=None, **options):
    parsed = [Variant.model_validate(each) for each in variants]
    return settle_contract("main", signature, spec and Variant.model_validate(spec), parsed, **options)


def pair(first, second):
    return {"a": np.ones(first, np.float32), "b": np.ones(second, np.float32)}


def test_the_first_matching_variant_wins_and_binds_its_symbols():
    batched = {
        "inputs": tensors(x=["B", 3, "H", "H"]),
        "outputs": tensors(y=["B", "N"]),
        "dynamic": {"B": {"max": 8}},
    }
    unbatched = {"name": "unbatched", "inputs": tensors(x=[3, "H", "W"])}
    contract = settle(CLASSIFIER, unbatched, batched | {"name": "batched"}, {"name": "anything"})
    assert contract.variant == "batched"
    assert contract.symbols == {"B": {"min": 0, "max": 8, "step": 1}, "H": 224, "N": 10}


def test_any_size_binds_to_the_graphs_constant():
    assert settle(CLASSIFIER, {"inputs": tensors(x=[-1, -1, -1, 224])}).signature == CLASSIFIER


@pytest.mark.parametrize(
    ("variant", "reason"),
    [
        (
            {"inputs": tensors(x=[-1, 3, 299, 224])},
            "x is declared [-1, 3, 299, 224], but the graph has [n, 3, 224, 224]: axis 2 is 299 for 224",
        ),
        ({"inputs": tensors(x=[3, 224, 224])}, "3 axes for 4"),
        ({"inputs": [{"dtype": "uint8"}]}, "x is declared uint8, but the graph has float32"),
        ({"inputs": tensors(image=None)}, "it lists image, but the graph's inputs are x"),
        ({"inputs": [{}, {}]}, "it lists 2 inputs, but the graph has 1"),
        ({"inputs": tensors(x=[-1, "S", "S", -1])}, "axis 2 is 224, but S is 3 from axis 1 of x"),
        ({"inputs": tensors(x=["B", 3, -1, -1])}, "axis 0 is the static symbol B for a free size"),
        ({"inputs": tensors(x=[-1, 3, "H", -1]), "dynamic": {"H": {}}}, "axis 2 is H (dynamic) for 224"),
        ({"constraints": ["x[1] == y[1]"]}, "can never hold: axis 1 of x is 3 and axis 1 of y is 10"),
        ({"constraints": ["x[0] == z[0]"]}, "names z, but the graph has x, y"),
        ({"constraints": ["x[0] == outputs[0][2]"]}, "names axis 2"),
        ({"constraints": ["x[0] == y[0]", "y[0] == 2 * x[0]"]}, "y[0] == 2 * x[0] contradicts x[0] == y[0]"),
    ],
)
def test_a_mismatch_gives_the_reason_for_each_variant(variant, reason):
    with pytest.raises(ModelError) as raised:
        settle(CLASSIFIER, variant | {"name": "first"}, {"name": "second", "outputs": tensors(y=[-1, 5])})
    _, first, second = raised.value.cause.splitlines()
    assert raised.value.code == "SCHEMA_MISMATCH"
    assert first.startswith("  first: ") and reason in first
    assert second.endswith("axis 1 is 5 for 10")


def test_a_symbol_must_have_one_domain():
    spec = {"inputs": tensors(a=[1, "S"], b=[1, "T"]), "dynamic": {"S": {"max": 8}, "T": {"max": 9}}}
    with pytest.raises(ModelError, match="axis 1 is 0 to 9, but L is 0 to 8 from axis 1 of a"):
        settle(PAIR, {"inputs": tensors(a=[1, "L"], b=[1, "L"]), "dynamic": {"L": {}}}, spec=spec)


RANGES = st.fixed_dictionaries(
    {"min": st.integers(1, 6), "max": st.integers(6, 14), "step": st.integers(1, 4)}
)
DOMAINS = RANGES | st.fixed_dictionaries({"enum": st.lists(st.integers(1, 14), min_size=1)})


@given(DOMAINS, DOMAINS)
def test_a_declared_domain_matches_just_when_the_model_allows_all_of_it(declared, offered):
    def sizes(domain):
        return set(domain.get("enum") or range(domain["min"], domain["max"] + 1, domain["step"]))

    def with_domain(domain):
        return {"inputs": tensors(a=[1, "L"], b=None), "dynamic": {"L": domain}}

    try:
        matched = bool(settle(PAIR, with_domain(declared), spec=with_domain(offered)))
    except ModelError:
        matched = False
    assert matched == (sizes(declared) <= sizes(offered))


def test_a_spec_frees_a_constant_only_where_constants_are_limits():
    graph = Signature((TensorInfo("input_0", "int64", (1, 512)),), None)
    spec = {"inputs": tensors(ids=[1, "L"]), "dynamic": {"L": {"min": 1, "max": 512}}}
    assert str(settle(graph, spec=spec, only_limits=True).signature.inputs[0]) == "ids int64[1, L]"
    with pytest.raises(ModelError, match="1 to 513"):
        settle(graph, spec=spec | {"dynamic": {"L": {"min": 1, "max": 513}}}, only_limits=True)
    with pytest.raises(ModelError, match="companion spec does not match"):
        settle(graph, spec=spec | {"inputs": tensors(input_0=[1, "L"])})


def test_a_shared_domain_is_not_equality(start):
    contract = {
        "inputs": tensors(a=[-1, "L"], b=[-1, "L"]),
        "dynamic": {"L": {"min": 2, "max": 8, "step": 2}},
    }
    model = start(JOIN, contract=contract)
    assert model.predict(pair(2, 8))["y"].shape == (10,)
    for size in 1, 3, 10:
        with pytest.raises(InputError, match=f"b is .* axis 1 is {size}, and L is 2 to 8 in steps of 2"):
            model.predict(pair(2, size))


def test_constraints_hold_before_and_after_the_run(runtime, start):
    model = start(
        JOIN, contract={"constraints": ["b[1] == 2 * a[1] + 1", "y[1] == 4 * a[1]"]}, runtime=runtime
    )
    assert model.predict(pair(1, 3))["y"].shape == (4,)
    with pytest.raises(InputError, match="axis 1 of b is 4 and axis 1 of a is 1") as wrong_call:
        model.predict(pair(1, 4))
    with pytest.raises(ModelError, match="axis 1 of y is 7") as wrong_model:
        model.predict(pair(2, 5))
    assert (wrong_call.value.code, wrong_model.value.code) == (
        "INVALID_ARGUMENT",
        "MODEL_OUTPUT_CONTRACT_FAILED",
    )


def test_a_run_that_fails_on_unequal_axes_of_one_name_is_the_callers_fault(start):
    model = start("(float[n, p] a, float[n, p] b) => (float[n, p] y) { y = Add(a, b) }")
    with pytest.raises(InputError, match="p is 2 at axis 1 of a but 3 at axis 1 of b"):
        model.predict(pair(2, 3))


def test_batches_keep_to_the_domain_of_the_batch_axis(start):
    sizes = """(float[n, 1] x) => (float[n, 1] y, int64[n, 2] shape) {
        y = Identity(x) own = Shape(x) rows = Expand(own, own) shape = Identity(rows) }"""
    model = start(sizes, contract={"inputs": tensors(x=["B", 1]), "dynamic": {"B": {"enum": [4]}}})
    results = [each.result for each in model.predict_many([[value] for value in range(23)])]
    assert [(each["y"][0], each["shape"][0]) for each in results] == [(value, 4) for value in range(23)]
    with pytest.raises(InputError, match="B is one of 4"):
        model.predict(np.ones((3, 1), np.float32))


def test_a_companion_spec_is_matched_enforced_and_shown(runtime, cli, tmp_path):
    spec = {
        "inputs": tensors(a=[-1, "L"], b=[-1, "L"]),
        "dynamic": {"L": {"enum": [2, 4]}},
        "constraints": ["a[1] == b[1]"],
    }
    (tmp_path / "spec.json").write_text(json.dumps({"forward": spec}))
    contract = {"name": "pairs", "inputs": tensors(a=[-1, "S"], b=[-1, "S"]), "dynamic": {"S": {}}}
    manifest = write_model(
        tmp_path, JOIN, contract=contract, model={"graph_path": "graph.onnx", "spec_path": "spec.json"}
    )
    with mlmodelscope.load(manifest, runtime=runtime) as model:
        shown = model.describe()["model_contract"]
        with pytest.raises(InputError, match="does not hold"):
            model.predict(pair(2, 4))
    assert (shown["source"], shown["variant"], shown["symbols"]) == (
        "companion spec",
        "pairs",
        {"S": {"enum": [2, 4]}},
    )
    printed = cli("inspect", manifest, "--runtime", runtime).stdout
    assert "a float32[n, S]; S is one of 2, 4" in printed and "constraint  a[1] == b[1]" in printed


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("{", "BAD_SPEC"),
        ("[]", "BAD_SPEC"),
        ('{"main": {"input": []}}', "BAD_SPEC"),
        ('{"other": {}}', "SCHEMA_MISMATCH"),
    ],
)
def test_an_unusable_spec_stops_the_load(start, tmp_path, text, code):
    (tmp_path / "spec.json").write_text(text)
    with pytest.raises(ModelError) as raised:
        start(model={"graph_path": "graph.onnx", "spec_path": "../spec.json"})
    assert raised.value.code == code


def test_the_plan_lists_the_steps_in_order(warm_cache, cli):
    shown = json.loads(cli("inspect", "resnet-50", "--json").stdout)
    steps = {step["step"]: step for step in shown["steps"]}
    assert " ".join(steps) == "decode resize normalize lay_out check_inputs run check_outputs softmax rank"
    assert (steps["decode"]["jpeg"], steps["resize"]["shorter_side"]) == ("scaled", 256)
    assert shown["public_contract"]["input"]["type"] == "image"
    assert shown["model_contract"]["outputs"][0]["shape"][1] == 1000


@pytest.mark.parametrize(
    "parameters", [{"element_type": "int64"}, {"dimensions": [4]}, {"dimensions": [-1, 4]}]
)
def test_a_raw_inputs_parameters_are_held_to_the_graph(start, parameters):
    with pytest.raises(ModelError) as raised:
        start(inputs=[{"type": "raw", "parameters": parameters}])
    assert raised.value.code == "SCHEMA_MISMATCH"


def test_nan_passes_only_where_the_manifest_allows_it(start):
    inputs = [{"type": "raw", "parameters": {"input_layer": "b", "allow_nan": True}}]
    model = start(JOIN, inputs=inputs, output={"type": "raw", "parameters": {"allow_non_finite": True}})
    results = [
        each.result["y"] for each in model.predict_many([{"a": [at], "b": [None]} for at in range(40)])
    ]
    np.testing.assert_array_equal(results, [[at, np.nan] for at in range(40)])
    for data, words in (
        ({"a": [None], "b": [1]}, "a holds NaN"),
        ({"a": [1], "b": [1e99]}, "b holds infinity"),
    ):
        with pytest.raises(InputError, match=words):
            model.predict(data)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"contract": {"constraints": ["x[0] < y[0]"]}}, "write it like"),
        ({"contract": {"inputs": tensors(x=[1, "2x"])}}, "an axis is a size"),
        ({"contract": {"inputs": tensors(x=["L"]), "dynamic": {"L": None}}}, "has no domain"),
        ({"contract": {"inputs": tensors(x=["L"]), "dynamic": {"L": {"min": 3, "max": 2}}}}, "holds no size"),
        ({"contract": {"inputs": tensors(x=["L"]), "dynamic": {"M": {}}}}, "no shape uses `M`"),
        ({"contract": {"inputs": tensors(x=[1]), "constraints": ["x[1] == y[0]"]}}, "no axis 1"),
        ({"contract": {"input": []}}, "did you mean `inputs`"),
        ({"model": {"graph_path": "g", "graphs": [{"name": "main", "path": "h"}]}}, "two graphs"),
        ({"goldens": [{"input": "a/cat.jpg"}, {"input": "b/Cat.png"}]}, "two golden cases"),
        ({"goldens": [{"name": "x"}]}, "either `input` or `text`"),
        ({"goldens": [{"name": "../x", "text": "a"}]}, "cannot name"),
        ({"baselines_path": "../elsewhere"}, "inside the manifest's own"),
        (
            {"output": {"type": "classification", "parameters": {"allow_non_finite": True}}},
            "cannot be decoded",
        ),
    ],
)
def test_mistakes_are_found_without_loading_the_model(tmp_path, keys, words):
    with pytest.raises(ManifestError, match=words):
        load_file(write_model(tmp_path, **keys))


SUM = "(float[n, k] values) => (float[n] total) { total = ReduceSum<axes = [1], keepdims = 0>(values) }"


@pytest.fixture
def with_graphs(tmp_path):
    """The keys for a model with a second graph, whose file has the first one's name."""
    (tmp_path / "other").mkdir()
    write_graph(tmp_path / "other/graph.onnx", SUM)
    return {"model": {"graph_path": "graph.onnx", "graphs": [{"name": "sum", "path": "../other/graph.onnx"}]}}


def test_hooks_call_further_graphs_under_their_contracts(runtime, start, with_graphs):
    hook = """
        def postprocess(ctx, data):
            again, = ctx.graphs["main"](data[0])
            return ctx.graphs["sum"](values=again[:, : int(data[0][0, 0])])[0]
    """
    contract = {"graph": "sum", "inputs": tensors(values=[-1, "K"]), "dynamic": {"K": {"min": 3}}}
    model = start(**with_graphs, contract=contract, postprocess=hook, runtime=runtime)
    assert model.predict([2, 3, 4]) == 4 * 9
    with pytest.raises(InputError, match=r"the graph sum: values .* axis 1 is 2, and K is 3 or more"):
        model.predict([1, 3, 4])


def test_a_load_hook_may_chain_the_graphs(start, with_graphs):
    model = start(**with_graphs, load="def load(ctx): return lambda x: ctx.graphs['sum'](x * x)")
    assert model.predict([1.0, 2.0])["0"] == 5


def test_graphs_load_all_or_nothing(start, with_graphs, tmp_path):
    started = tmp_path / "started"
    keys = with_graphs | {"before_preprocess": f"def before_preprocess(): open({str(started)!r}, 'w')"}
    with pytest.raises(ModelError, match="no variant of the contract matches the graph sum"):
        start(**keys, contract={"graph": "sum", "inputs": [{"dtype": "int64"}]})
    with pytest.raises(ModelError, match="describes mean, but the model has sum, main"):
        start(**keys, contract={"graph": "mean"})
    (tmp_path / "other/graph.onnx").write_text("not a graph")
    with pytest.raises(ModelError, match="the graph sum: "):
        start(**keys)
    assert not started.exists()

"""Settles each graph's contract from the graph, its companion spec and the manifest's variants."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from mlmodelscope.errors import ModelError
from mlmodelscope.manifests.contracts import MAIN_GRAPH, Variant
from mlmodelscope.manifests.resources import SPEC_FILE
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.matching import Matcher, Symbols
from mlmodelscope.predictor.native_forms import MismatchError
from mlmodelscope.predictor.routes import Route
from mlmodelscope.predictor.signature import SIDES, Signature, schema_mismatch

_MAIN_METHOD = "forward"


@dataclass(frozen=True)
class GraphContract:
    signature: Signature
    has_spec: bool = False
    variant: str | None = None
    symbols: Symbols = field(default_factory=dict)
    route: Route | None = None

    @property
    def natural(self) -> Signature:
        """What every call is checked against."""
        return self.route.natural if self.route else self.signature


def settle_contracts(bundle: Bundle, graphs: Mapping[str, dict[str, Any]]) -> dict[str, GraphContract]:
    """`graphs` holds each graph and method as the worker describes it."""
    specs: dict[str, Variant] = {}
    for name, graph in graphs.items():
        if graph["schema"]:
            for method, spec in _parse_spec(graph["schema"], f"the spec inside {name}").items():
                specs[method if name == MAIN_GRAPH else f"{name}.{method}".removesuffix(f".{MAIN_GRAPH}")] = (
                    spec
                )
    if spec_file := bundle.file(SPEC_FILE):
        specs |= _parse_spec(spec_file.read_bytes(), bundle.manifest.model.spec_path)
    variants = bundle.manifest.contract
    for source, names in ("a companion spec", specs), ("the contract", [each.graph for each in variants]):
        if unknown := sorted(set(names) - graphs.keys()):
            raise schema_mismatch(f"{source} describes {unknown[0]}, but the model has {', '.join(graphs)}")
    return {
        name: settle_contract(
            name,
            Signature.from_worker(graph),
            specs.get(name),
            [variant for variant in variants if variant.graph == name],
            only_limits=bundle.framework.adapter == "executorch",
        )
        for name, graph in graphs.items()
    }


def settle_contract(
    name: str,
    signature: Signature,
    spec: Variant | None,
    variants: Sequence[Variant],
    *,
    only_limits: bool = False,
) -> GraphContract:
    """With `only_limits`, the format names no tensors, and reports a free axis as its largest size."""
    subject = "the graph" if name == MAIN_GRAPH else f"the graph {name}"
    if spec:
        try:
            signature = Matcher(spec, renames=only_limits, sizes_are_limits=only_limits).narrow(signature)
        except MismatchError as reason:
            raise schema_mismatch(f"the companion spec does not match {subject}: {reason}") from None
    reasons = []
    for position, variant in enumerate(variants, 1):
        matcher, title = (
            Matcher(variant, renames=only_limits and not spec),
            variant.name or f"variant {position}",
        )
        try:
            return GraphContract(matcher.narrow(signature), bool(spec), title, matcher.symbols)
        except MismatchError as reason:
            reasons.append(f"{title}: {reason}")
    if reasons:
        raise schema_mismatch(
            "\n  ".join([f"no variant of the contract matches {subject}", *reasons]),
            "Correct the manifest's contract, or use the file that it was written for.",
        )
    return GraphContract(signature, bool(spec))


def _parse_spec(text: str | bytes, place: str) -> dict[str, Variant]:
    try:
        written = json.loads(text)
        if not isinstance(written, dict):
            raise ValueError("it must be a JSON object")
        if any(isinstance(written.get(side), list) for side in SIDES):
            written = {MAIN_GRAPH: written}
        specs = {MAIN_GRAPH if name == _MAIN_METHOD else name: _spec(spec) for name, spec in written.items()}
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc'])) or 'a graph'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        fault = str(error)
    else:
        return specs
    raise ModelError(f"the companion spec cannot be used: {fault}", code="BAD_SPEC", place=place)


def _spec(written: object) -> Variant:
    spec = Variant.model_validate(written)
    if faults := spec.domain_faults():
        raise ValueError("; ".join(faults.values()))
    return spec

"""Mistakes in contracts, further graphs and golden cases."""

import re
from collections import Counter
from pathlib import PureWindowsPath

from mlmodelscope.manifests.baselines import named_cases
from mlmodelscope.manifests.contracts import MAIN_GRAPH, Variant, parse_constraint
from mlmodelscope.manifests.documents import Hooks
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.tree import Mapping, is_empty

_NAME = re.compile(r"\w[\w.-]{0,99}")
_NAME_HINT = "use up to 100 letters, digits, `_`, `.` and `-`"


def check_contracts(manifest: Manifest, hooks: Hooks, report: Report) -> None:
    for index, variant in enumerate(manifest.contract):
        _check_variant(variant, ("contract", index), report)
    names = Counter([MAIN_GRAPH])
    for index, graph in enumerate(manifest.model.graphs):
        path: KeyPath = ("model", "graphs", index, "name")
        names[graph.name.casefold()] += 1
        if not _NAME.fullmatch(graph.name):
            report.error("BAD_NAME", path, f"`{graph.name}` cannot name a graph", _NAME_HINT)
        elif names[graph.name.casefold()] > 1:
            hint = f"give each its own name; `graph_path` is `{MAIN_GRAPH}`"
            report.error("CONFLICTING_KEY", path, f"two graphs are named `{graph.name}`", hint)
    is_decoded = hooks.automatic_postprocess and manifest.outputs[0].type not in ("raw", "general")
    if is_decoded and manifest.outputs[0].parameters.allow_non_finite:
        message = f"a `{manifest.outputs[0].type}` output cannot be decoded if it holds NaN or infinity"
        path = ("outputs", 0, "parameters", "allow_non_finite")
        report.error("BAD_VALUE", path, message, "remove it, or write a `postprocess` hook")


def _check_variant(variant: Variant, path: KeyPath, report: Report) -> None:
    _, written = report.written.get((*path, "dynamic"), (None, None))
    if isinstance(written, Mapping):
        for symbol, (_, domain) in written.entries.items():
            if is_empty(domain):
                hint = "write `{}` for any size, `{min: 1, max: 512}` or `{enum: [1, 2, 4]}`"
                report.error("BAD_VALUE", (*path, "dynamic", symbol), f"`{symbol}` has no domain", hint)
    specs = (*(variant.inputs or ()), *(variant.outputs or ()))
    if report.has_refused_within("contract"):
        return
    for symbol, fault in variant.domain_faults().items():
        report.error("BAD_VALUE", (*path, "dynamic", symbol), fault, "mend or remove it")
    ranks = {spec.name: len(spec.shape) for spec in reversed(specs) if spec.shape is not None}
    for index, text in enumerate(variant.constraints):
        for term in parse_constraint(text):
            if term.axis >= ranks.get(term.tensor, term.axis + 1):
                message = f"`{term.tensor}` has no axis {term.axis}"
                report.error("BAD_VALUE", (*path, "constraints", index), message, "axes count from 0")


def check_goldens(manifest: Manifest, report: Report) -> None:
    folder = PureWindowsPath(manifest.baselines_path)
    if folder.anchor or ".." in folder.parts or re.search(r"^~|[:?#\\]", manifest.baselines_path):
        message = "`baselines_path` must be a folder inside the manifest's own"
        report.refuse("BAD_VALUE", ("baselines_path",), message, "write it like `goldens/my-model`")
    seen = set()
    for index, (name, case) in enumerate(named_cases(manifest)):
        path = ("goldens", index)
        if bool(case.input) == bool(case.text):
            code = "CONFLICTING_KEY" if case.input else "MISSING_KEY"
            report.error(code, path, "a golden case needs either `input` or `text`", "give one of the two")
        if not _NAME.fullmatch(name):
            report.refuse("BAD_NAME", (*path, "name"), f"`{name}` cannot name a golden case", _NAME_HINT)
        elif name.casefold() in seen:
            message = f"two golden cases are named `{name}`"
            report.refuse("CONFLICTING_KEY", (*path, "name"), message, "give each its own `name`")
        seen.add(name.casefold())

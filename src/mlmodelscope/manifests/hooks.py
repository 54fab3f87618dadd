"""What a model's hooks amount to, and the mistakes that show without running them."""

import ast
import builtins
import re
import sys

from mlmodelscope.manifests.documents import Hooks, Origin
from mlmodelscope.manifests.hook_sources import Module, ReadBeside, file_module, inline_module
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.python_source import accepts, returned_values, returns_nothing
from mlmodelscope.manifests.report import Report
from mlmodelscope.manifests.requirements import IMPLIED_PACKAGES, check_requirements, implied_packages
from mlmodelscope.manifests.suggestions import closest, listed

HOOK_NAMES = (
    "load",
    "before_preprocess", "preprocess", "after_preprocess",
    "before_postprocess", "postprocess", "after_postprocess",
)  # fmt: skip
_STEPS = ("preprocess", "postprocess")
_MOST_ALIKE = 20
_GIVEN_GLOBALS = {*vars(builtins), "dataset", "__file__", "__builtins__"}
_GIVEN_MODULES = {
    *sys.stdlib_module_names, *IMPLIED_PACKAGES, "numpy",
    "ai_edge_litert", "executorch", "mxnet", "onnxruntime", "openvino", "tensorflow", "torch",
}  # fmt: skip


def read_hooks(manifest: Manifest, origin: Origin, read_beside: ReadBeside | None, report: Report) -> Hooks:
    words = {
        step: word for step in _STEPS if (word := getattr(manifest, step).strip().lower()) in ("auto", "none")
    }
    inline = [name for name in HOOK_NAMES if getattr(manifest, name) and name not in words]
    found = [file_module(manifest.hooks, origin, read_beside, report)] if manifest.hooks else []
    found += [inline_module(name, report) for name in inline]
    modules = [module for module in found if module]
    names = set(inline)
    for module in modules:
        if module.key == "hooks":
            names |= _names_in_file(module, manifest, report)
        else:
            _check_inline(module, manifest)
    for module in modules:
        for name in names & module.outline.definitions.keys() if module.key == "hooks" else [module.key]:
            _check_function(name, module, manifest)
    if len(modules) == len(found) and not any(map(report.has_refused_within, inline)):
        _check_names_in_use(modules, manifest)

    has_code = not names.isdisjoint(_STEPS)
    automatic = [words[step] == "auto" if step in words else not has_code for step in _STEPS]
    for step, is_automatic in zip(_STEPS, automatic, strict=True):
        if not (is_automatic or step in names or step in words or report.is_refused((step,))):
            _check_dropped_step(step, manifest, report)
    listed_packages = check_requirements(manifest.requirements, ("requirements",), report)
    imports = [name for module in modules for name in module.outline.imports]
    packages = (*manifest.requirements, *implied_packages(imports, listed_packages))
    return Hooks(tuple(module.source for module in modules), frozenset(names), packages, *automatic)


def _names_in_file(module: Module, manifest: Manifest, report: Report) -> set[str]:
    definitions = module.outline.definitions
    names = {name for name in HOOK_NAMES if name in definitions}
    if isinstance(definitions.get("load"), ast.ImportFrom):
        names.remove("load")  # As in `from json import load`.
    for name in sorted(names):
        if getattr(manifest, name):
            message = f"`{name}` is set here and also defined in `{manifest.hooks}`"
            report.error("CONFLICTING_KEY", (name,), message, "keep one of the two")
    for name, node in definitions.items():
        if isinstance(node, ast.FunctionDef) and name not in names and name not in module.outline.used:
            meant = closest(name, HOOK_NAMES, 0.85)
            if meant and meant not in names and not name.startswith("_") and not getattr(manifest, meant):
                module.add(
                    "error",
                    "MISSPELT_HOOK",
                    node.lineno,
                    f"`{name}` is never called",
                    f"did you mean `{meant}`?",
                )
    if not names:
        message = f"`{manifest.hooks}` defines no hook"
        level = report.warning if any(getattr(manifest, name) for name in HOOK_NAMES) else report.error
        level("HOOK_UNDEFINED", ("hooks",), message, f"define one of {listed(HOOK_NAMES)}")
    return names


def _check_inline(module: Module, manifest: Manifest) -> None:
    key, definitions = module.key, module.outline.definitions
    if key not in definitions:
        hint = f"write `def {key}({'ctx' if key == 'load' else 'ctx, data'}):`"
        if close := closest(key, definitions):
            hint = f"did you mean to call `{close}` `{key}`?"
        elif module.source.code.strip().endswith(".py"):
            hint = "a file of hooks is named by `hooks`"
        elif key in _STEPS:
            hint += ", or the word `auto` or `none`"
        module.report.refuse("HOOK_UNDEFINED", (key,), f"the code does not define `{key}`", hint)
    for step in _STEPS:
        node = definitions.get(step)
        is_unused = key in definitions and step not in module.outline.used and not getattr(manifest, step)
        if isinstance(node, ast.FunctionDef) and is_unused:
            message = f"`{step}` is defined under `{key}`, where it is never called"
            module.add("error", "MISPLACED_HOOK", node.lineno, message, f"give it a `{step}` key of its own")


def _check_function(name: str, module: Module, manifest: Manifest) -> None:
    function = module.outline.definitions.get(name)
    if isinstance(function, ast.AsyncFunctionDef):
        module.add(
            "error", "HOOK_SIGNATURE", function.lineno, f"`{name}` cannot be `async`", "remove `async`"
        )
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return
    forms = {1: "ctx"} if name == "load" else {2: "ctx, data"} if name in _STEPS else {2: "ctx, data", 0: ""}
    if not any(accepts(function, count) for count in forms):
        hint = "write " + " or ".join(f"`def {name}({form}):`" for form in forms.values())
        module.add("error", "HOOK_SIGNATURE", function.lineno, f"`{name}` has the wrong parameters", hint)
    elif name != "load" and accepts(function, 2) and returns_nothing(function):
        message = f"`{name}` returns nothing, so every prediction will fail"
        module.add("warning", "HOOK_RETURNS_NOTHING", function.lineno, message, "return its result")
    elif name == "postprocess" and manifest.modality == "general":
        for value in returned_values(function):
            if _is_numbers(value):
                message = (
                    "a `general` model's `postprocess` returns numbers, where published ones return text"
                )
                hint = "if these are class scores, write `modality: image_classification`"
                module.add("warning", "HOOK_RETURNS_NUMBERS", value.lineno, message, hint)


def _is_numbers(value: ast.expr) -> bool:
    called = value.func if isinstance(value, ast.Call) else None
    return isinstance(called, ast.Attribute) and called.attr == "tolist"


def _check_names_in_use(modules: list[Module], manifest: Manifest) -> None:
    bound = {name for module in modules for name in module.outline.bound}
    hidden_by_star = any("*" in module.outline.definitions for module in modules)
    for module in modules:
        for name in (
            () if hidden_by_star else sorted(module.outline.used - bound - _GIVEN_GLOBALS)[:_MOST_ALIKE]
        ):
            use = re.search(rf"^[^#\n]*?\b{name}\b", module.source.code, re.MULTILINE)
            line = module.source.code.count("\n", 0, use.end()) + 1 if use else 1
            hint = "define or import it; the only global that hooks are given is `dataset`"
            module.add("warning", "HOOK_UNKNOWN_NAME", line, f"no hook defines `{name}`", hint)
        if manifest.requirements or manifest.container:
            continue
        imports = module.outline.imports
        for name in [name for name in imports if name not in _GIVEN_MODULES][:_MOST_ALIKE]:
            message = f"`{name}` is imported, but the manifest lists no packages"
            hint = "add its package to `requirements`"
            module.add("warning", "UNLISTED_IMPORT", imports[name], message, hint)


def _check_dropped_step(step: str, manifest: Manifest, report: Report) -> None:
    """A hook on the other side has turned this one off, and the author has not said that this is meant."""
    if step == "preprocess":
        section, other = "inputs", "postprocess"
        declared = [
            (index, key)
            for index, entry in enumerate(manifest.inputs)
            for key, is_set in (
                ("mean", any(entry.parameters.mean)),
                ("scale", set(entry.parameters.scale) != {1}),
                ("pixel_range", entry.parameters.pixel_range == "0-1"),
                ("dimensions", entry.type == "image" and entry.parameters.dimensions),
                ("max_dimension", entry.parameters.max_dimension),
                ("min_dimension", entry.parameters.min_dimension),
            )
            if is_set
        ]
    else:
        section, other = "outputs", "preprocess"
        transforms = [output.parameters.probabilities_transform for output in manifest.outputs]
        declared = [
            (index, "probabilities_transform") for index, name in enumerate(transforms) if name != "none"
        ]
    hint = f"write `{step}: auto` to keep it, or `{step}: none` to confirm that it is dropped"
    if declared:
        paths = [(section, index, "parameters", key) for index, key in declared]
        keys = listed(dict.fromkeys(map(report.spelling, paths)))
        message = f"the `{other}` hook turns off automatic {step}ing, so {keys} would not be applied"
        report.error("DROPPED_STEP", paths[0], message, hint)

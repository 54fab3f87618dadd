"""Finds the adapter that a framework manifest names or defines, and checks that it can do as asked."""

import importlib
import os
import sys
import types

from . import adapters
from .adapters import Adapter
from .failures import Failure, summarize, summarize_with_lines
from .quiet import quiet

_INTERFACE = "mlmodelscope_adapter"


def import_adapter(adapter: str, code: str, needs_gpu: bool, precision: str) -> Adapter:
    if needs_gpu:
        # CUDA's libraries would otherwise multiply float32 with a 10-bit mantissa.
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    try:
        with quiet():
            found = _define(code) if code else _built_in(adapter)
            lacks_gpu = needs_gpu and not found.has_gpu()
    except Failure:
        raise
    except Exception as error:
        if needs_gpu:
            raise Failure("NO_GPU", f"{adapter} could not start on a GPU: {summarize(error)}") from None
        raise Failure("FRAMEWORK_MISSING", summarize(error)) from None
    if lacks_gpu:
        raise Failure("NO_GPU", f"a GPU was asked for, but {adapter} finds none that it can use")
    if precision not in found.precisions:
        offered = " or ".join(found.precisions)
        raise Failure(
            "UNSUPPORTED_PRECISION", f"the manifest asks for {precision}, but {adapter} runs at {offered}"
        )
    return found


def _built_in(adapter: str) -> Adapter:
    module_name = f"{adapters.__name__}.{adapter}"
    try:
        found: Adapter = importlib.import_module(module_name).ADAPTER
    except ImportError as error:
        if error.name != module_name:
            raise
        message = f"no adapter named {adapter!r} is built in; define it in the framework's `adapter_code`"
        raise Failure("NO_ADAPTER", message) from None
    return found


def _define(code: str) -> Adapter:
    sys.modules[_INTERFACE] = adapters
    module = sys.modules["manifest_adapter"] = types.ModuleType("manifest_adapter")
    try:
        exec(compile(code, "adapter_code", "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise Failure("ADAPTER_FAILED", f"`adapter_code` raised {summarize_with_lines(error)}") from None
    found = getattr(module, "ADAPTER", None)
    if not isinstance(found, Adapter):
        message = f"`adapter_code` must set ADAPTER to an instance of {_INTERFACE}.Adapter"
        raise Failure("ADAPTER_FAILED", message)
    return found

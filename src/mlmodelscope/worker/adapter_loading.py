"""Finds the adapter that a recipe names."""

import importlib

from .adapters import Adapter
from .failures import Failure, summarize


def import_adapter(adapter: str) -> Adapter:
    module_name = f"{__package__}.adapters.{adapter}"
    try:
        found: Adapter = importlib.import_module(module_name).ADAPTER
    except ImportError as error:
        if error.name == module_name:
            raise Failure("NO_ADAPTER", f"there is no adapter named {adapter!r}") from None
        raise Failure("FRAMEWORK_MISSING", summarize(error)) from None
    return found

"""From one YAML manifest to a checked prediction, in the right framework version."""

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlmodelscope._public import *  # noqa: F403
else:

    def __getattr__(name):
        """Loads the API on first use, so that the command line imports only what one command needs."""
        public = importlib.import_module("mlmodelscope._public") if _may_be_public(name) else None
        if not hasattr(public, name):
            raise AttributeError(f"module 'mlmodelscope' has no attribute {name!r}")
        return getattr(public, name)

    def __dir__():
        return [*globals(), *__getattr__("__all__")]

    def _may_be_public(name):
        # `from mlmodelscope import errors` asks here before it looks for a submodule.
        return name == "__all__" or not (
            name.startswith("_") or importlib.util.find_spec(f"{__name__}.{name}")
        )

"""The options of every command that loads a model."""

import argparse
from typing import Any

from mlmodelscope.cli.options import add_resolving_options, resolving_options, settings_from
from mlmodelscope.cli.output import Terminal


def add_loading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running")
    group.add_argument(
        "--runtime",
        choices=("auto", "local", "docker"),
        default="auto",
        help="auto (default) is local for models that are built in, free of code or trusted, and else docker",
    )
    group.add_argument("--trust-code", action="store_true", help="let the model's code run on this machine")
    add_resolving_options(parser)


def loading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments of `api.loading.load`."""
    return {
        "runtime": arguments.runtime,
        "trust_code": arguments.trust_code,
        "settings": settings_from(arguments),
        "reporter": Terminal(),
        **resolving_options(arguments),
    }

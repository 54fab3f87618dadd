"""Options that several commands share."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from mlmodelscope.settings import Settings

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse._SubParsersAction

MODEL_HELP = "a manifest's path or URL, or [framework/]name[@range] in the registry"


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int], summary: str, *examples: str
) -> argparse.ArgumentParser:
    """A command with `--json`, `--offline` and `--registry`. `run` returns the exit code."""
    parser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        epilog="examples:\n" + "\n".join(f"  modelscope {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    general = parser.add_argument_group("general options")
    general.add_argument("--json", action="store_true", help="print JSON")
    general.add_argument("--offline", action="store_true", help="never touch the network")
    general.add_argument("--registry", metavar="URL", help="use a team's registry")
    return parser


def settings_from(arguments: argparse.Namespace) -> Settings:
    settings = Settings.from_environment()
    return replace(
        settings,
        offline=settings.offline or arguments.offline,
        registry=arguments.registry or settings.registry,
    )


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)

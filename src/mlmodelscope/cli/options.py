"""Options that several commands share."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias, TypedDict

from mlmodelscope.settings import Settings

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse._SubParsersAction

LOCK_FILE = "modelscope.lock"
MODEL_HELP = "a manifest's path or URL, or [framework/]name[@range] in the registry"


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int], summary: str, *examples: str
) -> argparse.ArgumentParser:
    """A command with `--json`, `--offline` and `--registry`. `run` returns the exit code."""
    parser = commands.add_parser(
        name,
        help=summary.removesuffix("."),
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


class ResolvingOptions(TypedDict):
    """Keyword arguments of `api.resolving.resolve`."""

    device: str
    frameworks: list[str] | None
    framework_container: bool
    locked: str | None


def add_resolving_options(parser: argparse.ArgumentParser, *, lockable: bool = True) -> None:
    """The options of every command that resolves a model. `resolving_options` reads them back."""
    group = parser.add_argument_group("resolving")
    group.add_argument("--device", choices=("cpu", "gpu"), default="cpu", help="default: cpu")
    add_framework_options(group)
    if lockable:
        group.add_argument(
            "--locked", action="store_true", help=f"use what {LOCK_FILE} pins, and refuse any drift"
        )
        group.add_argument("--lockfile", metavar="PATH", help="the same, with this lock file")


def add_framework_options(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--frameworks",
        action="append",
        metavar="PATH",
        help="a file or folder of framework manifests, used in place of the known ones; may be repeated",
    )
    group.add_argument(
        "--framework-container", action="store_true", help="ignore the containers that the manifest names"
    )


def resolving_options(arguments: argparse.Namespace) -> ResolvingOptions:
    return {
        "device": arguments.device,
        "frameworks": arguments.frameworks,
        "framework_container": arguments.framework_container,
        "locked": arguments.lockfile or (LOCK_FILE if arguments.locked else None),
    }


def add_machine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arch", help="amd64, arm64, ppc64le or another; default: this machine's")
    parser.add_argument("--system", help="linux, as containers are (default), or darwin")


def add_kind_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kind", choices=("model", "framework"), help="only models, or only frameworks")


def add_selection(parser: argparse.ArgumentParser) -> None:
    """The arguments that single out one manifest in a registry."""
    parser.add_argument("reference", metavar="NAME", help="[framework/]name[@range]")
    parser.add_argument(
        "--constraint", default="", metavar="RANGE", help="the variant for this framework range"
    )
    add_kind_option(parser)

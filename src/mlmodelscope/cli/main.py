"""The entry point: picks the command, and turns errors and signals into exit codes."""

import argparse
import atexit
import gc
import importlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence

from mlmodelscope.cli import commands
from mlmodelscope.cli.output import print_error, print_json
from mlmodelscope.errors import ModelscopeError, SetupError

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="modelscope",
        description="From one YAML manifest to a checked prediction, in the right framework version.",
        epilog="example: modelscope predict resnet-50 photo.jpg",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON is UTF-8 in every locale: it has no escape such as `\xe9`.
        encoding = "utf-8" if getattr(arguments, "json", False) else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    # A terminated command must clean up as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports make many objects and no garbage; searching them for cycles costs a tenth of a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        return int(arguments.run(arguments))
    except ModelscopeError as error:
        return _fail(error, arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as after `| head`; keep Python from flushing to it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(SetupError(str(error), code="SYSTEM_ERROR"), arguments)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """A command's `inputs` may go on after an option, which argparse alone refuses."""
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(arguments, "inputs") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.inputs += rest
    return arguments


def _fail(error: ModelscopeError, arguments: argparse.Namespace) -> int:
    print_error(error)
    if getattr(arguments, "json", False):
        print_json({"error": error.to_json()})
    return 1

import argparse
import sys

from mlmodelscope.cli.options import Commands


def register(commands: Commands) -> None:
    summary = "Print a script that completes commands and options in your shell"
    parser = commands.add_parser(
        "completion",
        help=summary,
        description=summary,
        epilog='example: eval "$(modelscope completion bash)"',
    )
    parser.add_argument("shell", choices=("bash", "zsh"))
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    import shtab

    from mlmodelscope.cli.main import build_parser

    parser = build_parser()
    if sys.argv[0].endswith("mlmodelscope"):
        parser.prog = "mlmodelscope"
    _complete_paths(parser, shtab.FILE)
    # For zsh, shtab describes a repeated argument in a way that completes only its first word.
    print(shtab.complete(parser, arguments.shell).replace('"(*):', '"*:'))
    return 0


def _complete_paths(parser: argparse.ArgumentParser, file_completion: object) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                _complete_paths(command, file_completion)
        elif action.metavar in ("MODEL", "INPUT", "PATH", "FILE", "DIR", "FRAMEWORK"):
            vars(action)["complete"] = file_completion

import argparse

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
    _complete_paths(parser, shtab.FILE)
    print(shtab.complete(parser, arguments.shell))
    return 0


def _complete_paths(parser: argparse.ArgumentParser, file_completion: object) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                _complete_paths(command, file_completion)
        elif action.metavar in ("MODEL", "INPUT", "PATH", "FILE", "DIR"):
            vars(action)["complete"] = file_completion

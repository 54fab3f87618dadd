import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "fetch",
        run,
        "Download and verify a model's files",
        "fetch resnet-50",
        "fetch model.yml --json",
    )
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    options.add_resolving_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.fetching import fetch

    with fetch(
        arguments.model,
        settings=options.settings_from(arguments),
        reporter=Terminal(),
        **options.resolving_options(arguments),
    ) as folder:
        if arguments.json:
            print_json({"folder": str(folder.path), "files": [file.to_json() for file in folder.files]})
        else:
            print_table((file.role, file.sha256, file.path) for file in folder.files)
    return 0

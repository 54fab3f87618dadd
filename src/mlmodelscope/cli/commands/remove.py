import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import print_json, print_table


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "remove",
        run,
        "Withdraw a published manifest, and delete the files stored for it alone",
        "remove my-model@1.0.0",
        "remove my-model@1.0.0 --constraint '^1.12'",
        "remove my-model --all",
    )
    options.add_selection(parser)
    parser.add_argument("--all", action="store_true", help="remove every manifest that fits")


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.registry import remove

    entries = remove(
        arguments.reference,
        kind=arguments.kind,
        constraint=arguments.constraint,
        every=arguments.all,
        settings=options.settings_from(arguments),
    )
    if arguments.json:
        print_json([{"status": "removed", **entry.to_json()} for entry in entries])
    else:
        print_table(("removed", entry.kind, entry) for entry in entries)
    return 0

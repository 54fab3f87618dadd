import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "add",
        run,
        "Publish model and framework manifests, with the files that they name",
        "add model.yml",
        "add models/ frameworks/ --registry https://models.example.org",
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a manifest, or a folder of them")


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.registry import add

    additions = add(arguments.paths, settings=options.settings_from(arguments), reporter=Terminal())
    if arguments.json:
        print_json(
            [{"path": each.path, "status": each.outcome, **each.entry.to_json()} for each in additions]
        )
    else:
        print_table((each.outcome, each.entry.kind, each.entry) for each in additions)
    return 0

import argparse

from mlmodelscope.cli.options import Commands, add_command, settings_from
from mlmodelscope.cli.output import print_json, print_table


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "trust",
        run,
        "Let your own manifests run their code on this machine, and list those that may.",
        "trust ~/models",
        "trust --revoke ~/models",
    )
    parser.add_argument("path", metavar="PATH", nargs="?", help="a manifest, or a folder of them")
    parser.add_argument("--revoke", metavar="PATH", help="stop trusting this path")


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.trust import trust, trusted_paths

    settings = settings_from(arguments)
    if arguments.revoke:
        trust(arguments.revoke, revoke=True, settings=settings)
    if arguments.path:
        trust(arguments.path, settings=settings)
    paths = [str(path) for path in trusted_paths(settings)]
    if arguments.json:
        print_json({"trusted": paths})
    else:
        print_table([path] for path in paths)
    return 0

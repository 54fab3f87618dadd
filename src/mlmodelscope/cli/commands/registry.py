import argparse
from functools import partial

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_address


def register(commands: options.Commands) -> None:
    summary = "Run a registry for a team"
    group = commands.add_parser("registry", help=summary, description=summary)
    parser = options.add_command(
        group.add_subparsers(title="commands", metavar="COMMAND", required=True),
        "serve",
        run,
        "Serve this machine's registry and its catalogue page; MLMODELSCOPE_REGISTRY_TOKEN allows writes",
        "registry serve",
        "registry serve --host 0.0.0.0 --port 8700",
    )
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1; any other needs the token")
    parser.add_argument("--port", type=int, default=8700, help="default: 8700; 0 takes a free one")


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.registry_server import serve_registry
    from mlmodelscope.errors import InputError

    if arguments.registry:
        raise InputError("`registry serve` serves this machine's own registry, so it takes no --registry")

    serve_registry(
        arguments.host,
        arguments.port,
        on_listening=partial(print_address, words="Serving the registry at", as_json=arguments.json),
        settings=options.settings_from(arguments),
        reporter=Terminal(),
    )
    return 0

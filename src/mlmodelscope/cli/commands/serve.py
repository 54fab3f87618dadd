import argparse
import sys

from mlmodelscope.cli.options import MODEL_HELP, Commands, add_command
from mlmodelscope.cli.output import print_json
from mlmodelscope.cli.running import add_loading_options, loading_options
from mlmodelscope.predictor.serving.config import add_server_options, server_config_from


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "serve",
        run,
        "Serve models over HTTP and gRPC, from one port.",
        "serve resnet-50",
        "serve cats.yml dogs@^2 --port 9000",
        "serve --all --max-models 4",
    )
    parser.add_argument("inputs", metavar="MODEL", nargs="*", help=MODEL_HELP)
    parser.add_argument("--all", action="store_true", help="also load the registry's models on first use")
    add_server_options(parser)
    add_loading_options(parser)
    parser.set_defaults(usage_error=parser.error)


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.inputs or arguments.all):
        arguments.usage_error("name a model, or pass --all")

    from mlmodelscope.api.serving import serve

    def announce(url: str) -> None:
        if arguments.json:
            print_json({"url": url})
        else:
            print(f"Serving at {url}")
        sys.stdout.flush()

    config = server_config_from(arguments)
    serve(
        arguments.inputs,
        config,
        all_models=arguments.all,
        on_listening=announce,
        **loading_options(arguments),
    )
    return 0

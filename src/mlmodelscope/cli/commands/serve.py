import argparse
from functools import partial

from mlmodelscope.cli.options import MODEL_HELP, Commands, add_command
from mlmodelscope.cli.output import print_address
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

    config = server_config_from(arguments)
    serve(
        arguments.inputs,
        config,
        all_models=arguments.all,
        on_listening=partial(print_address, words="Serving at", as_json=arguments.json),
        **loading_options(arguments),
    )
    return 0

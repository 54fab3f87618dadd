import argparse
import json

from mlmodelscope.cli import options


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "schema",
        run,
        "Print the manifest format as JSON Schema, for editors",
        "schema > manifest.schema.json",
        "schema framework",
    )
    parser.add_argument(
        "kind", nargs="?", choices=("model", "framework"), default="model", help="which kind (default: model)"
    )


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.authoring import schema

    print(json.dumps(schema(arguments.kind), indent=2))
    return 0

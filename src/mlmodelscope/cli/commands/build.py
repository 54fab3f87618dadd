import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json

# The model's code may be untrusted, so the container is confined and is given only the token's hash.
_HOW_TO_SERVE = """\
To serve it:
  export MLMODELSCOPE_TOKEN=$(openssl rand -hex 32)
  docker run --rm -p 8080:8080 --read-only --tmpfs /tmp:exec \\
    --cap-drop ALL --security-opt no-new-privileges \\
    -e MLMODELSCOPE_TOKEN_SHA256=$(printf %s $MLMODELSCOPE_TOKEN | openssl sha256 -r | cut -c-64) \\
    {image}"""


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "build",
        run,
        "Build an image that serves one model and needs nothing else.",
        "build resnet-50",
        "build cats.yml --image-repo registry.example.com/team/models --push",
    )
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    naming = parser.add_mutually_exclusive_group()
    naming.add_argument("--tag", "-t", metavar="NAME", help="the image's whole name")
    naming.add_argument("--image-repo", metavar="REPO", help="tag it here by model, version and content")
    parser.add_argument("--push", action="store_true", help="push it, and print its name by digest")
    parser.add_argument("--arch", help="amd64, arm64 or another; default: the Docker engine's")
    add_container_options(parser)
    parser.set_defaults(usage_error=parser.error)


def add_container_options(parser: argparse.ArgumentParser) -> None:
    """For commands whose model runs only in containers."""
    parser.add_argument("--runtime", choices=("auto", "docker"), help="no effect: images run in containers")
    parser.add_argument("--trust-code", action="store_true", help="no effect: no model code runs here")
    options.add_resolving_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.push and not (arguments.tag or arguments.image_repo):
        arguments.usage_error("--push needs --image-repo REPO or --tag NAME")

    from mlmodelscope.api.building import build

    terminal = Terminal()
    built = build(
        arguments.model,
        tag=arguments.tag,
        image_repo=arguments.image_repo,
        push=arguments.push,
        arch=arguments.arch,
        settings=options.settings_from(arguments),
        reporter=terminal,
        **options.resolving_options(arguments),
    )
    if arguments.json:
        print_json(built.to_json())
    else:
        print(built.image)
        terminal.note(_HOW_TO_SERVE.format(image=built.image))
    return 0

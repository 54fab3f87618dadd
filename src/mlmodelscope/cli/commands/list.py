import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "list",
        run,
        "List the published and built-in models and frameworks",
        "list",
        "list resnet --framework onnxruntime --task classification",
    )
    parser.add_argument(
        "text", nargs="*", metavar="WORD", help="must occur in the name, framework, task or description"
    )
    parser.add_argument("--framework", default="", metavar="NAME", help="only this framework and its models")
    parser.add_argument("--task", default="", help="only models for this task, such as detection")
    parser.add_argument("--all", action="store_true", help="include hidden models")
    options.add_kind_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.registry import list_manifests

    entries = list_manifests(
        " ".join(arguments.text),
        kind=arguments.kind,
        framework=arguments.framework,
        task=arguments.task,
        hidden=arguments.all,
        settings=options.settings_from(arguments),
    )
    if arguments.json:
        print_json([entry.to_json() for entry in entries])
        return 0
    models = [
        (e.name, e.version, e.framework, e.constraint, e.task, e.origin + ", hidden" * e.hidden)
        for e in entries
        if e.kind == "model"
    ]
    frameworks = [(entry.name, entry.version, entry.origin) for entry in entries if entry.kind == "framework"]
    if models:
        print_table([("MODEL", "VERSION", "FRAMEWORK", "RANGE", "TASK", "FROM"), *models])
    if models and frameworks:
        print()
    if frameworks:
        print_table([("FRAMEWORK", "VERSION", "FROM"), *frameworks])
    if not entries:
        Terminal().note("nothing matches")
    return 0

import argparse
import sys

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "show",
        run,
        "Print a model's or a framework's manifest, as it was written",
        "show resnet-50",
        "show onnxruntime@1.17",
    )
    options.add_selection(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.registry import show

    shown = show(
        arguments.reference,
        kind=arguments.kind,
        constraint=arguments.constraint,
        settings=options.settings_from(arguments),
        reporter=Terminal(),
    )
    if arguments.json:
        manifest = shown.document.manifest.model_dump(mode="json", exclude_defaults=True)
        text = shown.document.text.decode(errors="replace")
        print_json({**shown.entry.to_json(), "files": shown.files, "manifest": manifest, "text": text})
    else:
        sys.stdout.buffer.write(shown.document.text)
    return 0

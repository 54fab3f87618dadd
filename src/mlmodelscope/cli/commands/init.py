import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "init",
        run,
        "Draft a manifest from a model file",
        "init model.onnx > model.yml",
        "init resnet.onnx --preset imagenet --labels synset.txt --output resnet.yml",
        "init encoder.onnx --tokenizer tokenizer.json --output encoder.yml",
    )
    parser.add_argument(
        "file", metavar="FILE", help="the model's graph, its weights, or a SavedModel's folder"
    )
    parser.add_argument("--preset", choices=("imagenet",), help="fill in this kind of model's usual values")
    parser.add_argument("--labels", metavar="FILE", help="the label file")
    parser.add_argument(
        "--tokenizer",
        metavar="FILE",
        help="a text model's tokenizer.json (default: beside the graph)",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write a new file instead of printing")
    parser.add_argument(
        "--trust-code", action="store_true", help="load the file even if its format can execute"
    )


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.authoring import init
    from mlmodelscope.manifests.binding import PLACEHOLDER

    terminal = Terminal()
    text = init(
        arguments.file,
        preset=arguments.preset,
        labels=arguments.labels,
        tokenizer=arguments.tokenizer,
        output=arguments.output,
        trust_code=arguments.trust_code,
        settings=options.settings_from(arguments),
        reporter=terminal,
    )
    if arguments.json:
        print_json({"manifest": text, "path": arguments.output, "complete": PLACEHOLDER not in text})
    elif arguments.output:
        terminal.note(f"wrote {arguments.output}")
    else:
        print(text, end="")
    if PLACEHOLDER in text:
        terminal.note(f"Replace each {PLACEHOLDER}, then run `modelscope validate`.")
    return 0

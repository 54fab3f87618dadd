import argparse

from mlmodelscope.cli.options import MODEL_HELP, Commands, add_command, positive_int
from mlmodelscope.cli.running import add_loading_options, loading_options


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "predict",
        run,
        "Run a model on files, folders or text.",
        "predict resnet-50 photo.jpg",
        "predict model.yml photos/ --json --runtime docker",
        'predict sentiment.yml --text "A fine film."',
    )
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+", help="an image, folder, .npy, .npz, .json or .jsonl"
    )
    parser.add_argument("--text", action="store_true", help="each INPUT is the text itself")
    parser.add_argument(
        "--top-k", type=positive_int, metavar="K", help="keep the K best (default: 5 classes)"
    )
    parser.add_argument("--raw", action="store_true", help="print the graph's outputs, undecoded")
    parser.add_argument(
        "--region",
        type=_region,
        action="append",
        metavar="X1,Y1,X2,Y2",
        help="run on this part of each image; may be repeated",
    )
    parser.add_argument(
        "--save", metavar="DIR", help="write the masks and images of the results there, as PNG"
    )
    parser.add_argument(
        "--timeout", type=positive_int, default=600, metavar="SECONDS", help="for one batch (default: 600)"
    )
    add_loading_options(parser)


def _region(text: str) -> list[float]:
    try:
        x1, y1, x2, y2 = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not four numbers such as 0,0,320,240") from None
    return [x1, y1, x2, y2]


def run(arguments: argparse.Namespace) -> int:
    from pathlib import Path

    from mlmodelscope.api.inputs import text_input
    from mlmodelscope.api.loading import load
    from mlmodelscope.cli.predictions import print_prediction, save_rasters

    options = loading_options(arguments)
    given = [text_input(word) if arguments.text else Path(word) for word in arguments.inputs]
    failures = 0
    with load(arguments.model, timeout=arguments.timeout, **options) as model:
        inputs = list(model.expand(given))
        with options["reporter"].task("Predicting", len(inputs), "inputs") as advance:
            for prediction in model.predict_many(
                inputs, top_k=arguments.top_k, raw=arguments.raw, regions=arguments.region
            ):
                print_prediction(prediction, as_json=arguments.json)
                for path in save_rasters(prediction, Path(arguments.save)) if arguments.save else ():
                    options["reporter"].note(f"Wrote {path}")
                failures += prediction.error is not None
                advance(1)
    return 1 if failures else 0

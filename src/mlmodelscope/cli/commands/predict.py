import argparse
from contextlib import suppress

from mlmodelscope.arguments import positive_int
from mlmodelscope.cli.options import MODEL_HELP, Commands, add_command
from mlmodelscope.cli.running import add_loading_options, loading_options


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "predict",
        run,
        "Run a model on files, folders or text.",
        "predict resnet-50 photo.jpg",
        "predict detr-resnet-50 photos/ --draw pictures",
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
    parser.add_argument(
        "--score-threshold", type=_fraction, metavar="P", help="keep the boxes that score above P"
    )
    parser.add_argument(
        "--nms-iou-threshold",
        type=_fraction,
        metavar="IOU",
        help="drop a box that overlaps a better one of its class by more",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--raw", action="store_true", help="print the graph's outputs, undecoded")
    form.add_argument(
        "--packed", action="store_true", help="print boxes as rows of x1, y1, x2, y2, score and class"
    )
    form.add_argument(
        "--draw", metavar="DIR", help="write each picture there, with its boxes, masks or keypoints"
    )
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


def _fraction(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")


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
    from mlmodelscope.cli.pictures import PictureFolder
    from mlmodelscope.cli.predictions import print_prediction
    from mlmodelscope.errors import InputError

    options = loading_options(arguments)
    given = [text_input(word) if arguments.text else Path(word) for word in arguments.inputs]
    saved, drawn = (path and PictureFolder(path) for path in (arguments.save, arguments.draw))
    reporter, failures = options["reporter"], 0
    with load(arguments.model, timeout=arguments.timeout, **options) as model:
        if arguments.draw and model.resolution.model.manifest.inputs[0].type != "image":
            raise InputError("--draw needs a model that takes images")
        inputs = list(model.expand(given))
        predictions = model.predict_many(
            inputs,
            top_k=arguments.top_k,
            raw=arguments.raw,
            regions=arguments.region,
            score_threshold=arguments.score_threshold,
            nms_iou_threshold=arguments.nms_iou_threshold,
            packed=arguments.packed,
        )
        with reporter.task("Predicting", len(inputs), "inputs") as advance:
            for named, prediction in zip(inputs, predictions, strict=True):
                print_prediction(prediction, as_json=arguments.json)
                for path in saved.save_rasters(prediction) if saved else ():
                    reporter.note(f"Wrote {path}")
                if drawn and not prediction.error:
                    try:
                        picture = model.draw(named, prediction.result)
                    except InputError as error:
                        reporter.note(f"{named.name} was not drawn: {error}")
                        failures += 1
                    else:
                        reporter.note(f"Wrote {drawn.save_drawn(picture, named.name)}")
                failures += prediction.error is not None
                advance(1)
    return 1 if failures else 0

import argparse
from collections.abc import Iterator
from typing import Any

from mlmodelscope.cli.options import MODEL_HELP, Commands, add_command
from mlmodelscope.cli.output import print_json
from mlmodelscope.cli.running import add_loading_options, loading_options
from mlmodelscope.printing import printable_lines


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "inspect",
        run,
        "Load a model, and show what it takes and gives and the steps between.",
        "inspect resnet-50",
        "inspect model.yml --json",
    )
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    add_loading_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.loading import load

    with load(arguments.model, **loading_options(arguments)) as model:
        description = model.describe()
    if arguments.json:
        print_json(description)
    else:
        print(printable_lines("\n".join(_lines(description))))
    return 0


def _lines(description: dict[str, Any]) -> Iterator[str]:
    takes, gives = description["public_contract"]["input"], description["public_contract"]["result"]
    yield "Public contract"
    if takes["type"] == "image":
        limits = f"{takes['max_image_pixels']:,} pixels and {takes['max_image_side']:,} a side"
        yield _row("input", f"an image of up to {limits}")
    else:
        yield _row("input", takes["type"])
    yield from (
        _row("or tensor" if takes["type"] == "image" or "max_tokens" in takes else "tensor", _tensor(each))
        for each in takes.get("tensors", ())
    )
    yield from (_row("or ready", _tensor(each)) for each in takes.get("ready_tensors", ()))
    yield _row("result", f"{gives['type']}: {gives['form']}")
    yield _row("batch", f"up to {description['max_batch']}")
    for name, contract in {"": description["model_contract"], **description["further_graphs"]}.items():
        yield f"\n{f'Contract of {name}' if name else 'Model contract'}, from its {contract['source']}"
        yield from _contract(contract)
    yield "\nSteps"
    for number, step in enumerate(description["steps"], 1):
        settings = ", ".join(
            f"{key} {value}" for key, value in step.items() if key != "step" and value is not None
        )
        yield f"  {number:2}. {step['step']:18}{settings}".rstrip()


def _contract(contract: dict[str, Any]) -> Iterator[str]:
    from mlmodelscope.worker.contract import format_domain

    if contract["variant"]:
        yield _row("variant", contract["variant"])
    for symbol, value in contract["symbols"].items():
        yield _row("symbol", f"{symbol} is {value if isinstance(value, int) else format_domain(value)}")
    for side in ("input", "output"):
        tensors = contract[f"{side}s"]
        for text in ["not stated by this format"] if tensors is None else map(_tensor, tensors):
            yield _row(side, text)
    yield from (_row("constraint", text) for text in contract["constraints"])


def _tensor(tensor: dict[str, Any]) -> str:
    from mlmodelscope.worker.contract import format_domain, format_shape

    notes = [f"{symbol} is {format_domain(domain)}" for symbol, domain in tensor.get("domains", {}).items()]
    notes += ["quantised"] * ("quantization" in tensor)
    if tiling := tensor.get("tiling"):
        notes.append(f"in tiles of {tiling['tile']}, held as {format_shape(tiling['shape'])}")
    return "; ".join([f"{tensor['name']} {tensor['dtype'] or 'any'}{format_shape(tensor['shape'])}", *notes])


def _row(key: str, text: str) -> str:
    return f"  {key:12}{text}"

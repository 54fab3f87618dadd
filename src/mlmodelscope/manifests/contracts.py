"""The tensors that a graph is expected to take and give. A companion spec has the same form."""

import re
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from mlmodelscope.manifests.inputs import ElementType
from mlmodelscope.manifests.node import Node

MAIN_GRAPH = "main"
ANY_SIZE = -1

_TERM = re.compile(
    r"(?:(?P<factor>-?\d{1,9})\s*\*\s*)?"
    r"(?P<tensor>(?:in|out)puts\[\d{1,4}\]|[^\s\[\]*=]+)\[(?P<axis>\d{1,2})\]"
    r"(?:\s*\*\s*(?P<late_factor>\d{1,9}))?"
    r"(?:\s*(?P<sign>[-+])\s*(?P<offset>\d{1,9}))?"
)


class WrittenTerm(NamedTuple):
    """`factor * tensor[axis] + offset`."""

    tensor: str
    axis: int
    factor: int
    offset: int


def parse_constraint(text: str) -> list[WrittenTerm]:
    """The terms that must be equal."""
    matches = [_TERM.fullmatch(part.strip()) for part in re.split("==?", text)]
    terms = [
        WrittenTerm(
            match["tensor"],
            int(match["axis"]),
            int(match["factor"] or 1) * int(match["late_factor"] or 1),
            int((match["sign"] or "") + (match["offset"] or "0")),
        )
        for match in matches
        if match
    ]
    if len(terms) < max(2, len(matches)):
        raise ValueError(
            "write it like `ids[1] == mask[1]` or `y[2] == 2 * x[2] + 1`, with each axis's number"
        )
    return terms


def _checked_constraint(text: str) -> str:
    parse_constraint(text)
    return text


def _axis(written: object) -> int | str:
    text = str(written).strip()
    if written is None or text.lower() in ("-1", "?", "any"):
        return ANY_SIZE
    if text.isdecimal():
        return int(text)
    if not text.isidentifier():
        raise ValueError("an axis is a size, a symbol such as `H`, or -1 for any size")
    return text


class Domain(Node):
    closed = True

    min: NonNegativeInt | None = Field(None, description="The smallest size.")
    max: NonNegativeInt | None = Field(None, description="The largest size.")
    step: PositiveInt | None = Field(None, description="Sizes go up by this much from `min`, or from 0.")
    enum: tuple[NonNegativeInt, ...] | None = Field(None, description="Every size, in place of a range.")


class TensorSpec(Node):
    closed = True
    spellings: ClassVar[dict[str, str]] = {"element_type": "dtype"}

    name: str = Field("", description="The tensor's name. Without one, it goes by position.")
    dtype: ElementType | None = Field(None, description="The tensor's type.")
    shape: tuple[Annotated[int | str, BeforeValidator(_axis)], ...] | None = Field(
        None, description="Every axis, the batch axis too: a size, a symbol, or -1 for any size."
    )


class Variant(Node):
    closed = True

    name: str = Field("", description="Reported when this variant is the first to match.")
    graph: str = Field(MAIN_GRAPH, description="The graph or method that it describes.")
    inputs: tuple[TensorSpec, ...] | None = Field(None, description="Every tensor that the graph takes.")
    outputs: tuple[TensorSpec, ...] | None = Field(None, description="The tensors that the graph gives.")
    dynamic: dict[str, Domain] = Field(
        default_factory=dict, description="The symbols whose size varies between calls, with their domains."
    )
    constraints: tuple[Annotated[str, AfterValidator(_checked_constraint)], ...] = Field(
        (), description="Axes that must agree in each call, such as `ids[1] == mask[1]`."
    )

    def domain_faults(self) -> dict[str, str]:
        """What is wrong with each dynamic symbol."""
        used = {axis for spec in (*(self.inputs or ()), *(self.outputs or ())) for axis in spec.shape or ()}
        faults = {}
        for symbol, domain in self.dynamic.items():
            if symbol not in used:
                faults[symbol] = f"no shape uses `{symbol}`"
            elif domain.enum is not None and (domain.min, domain.max, domain.step) != (None, None, None):
                faults[symbol] = f"`{symbol}` has both an `enum` and a range"
            elif domain.enum == () or (domain.max is not None and domain.max < (domain.min or 0)):
                faults[symbol] = f"the domain of `{symbol}` holds no size"
        return faults

"""The tensors that a graph is expected to take and give. A companion spec has the same form."""

import re
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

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


class Quantization(Node):
    closed = True

    scale: tuple[PositiveFloat, ...] = Field(
        min_length=1, description="The real value of one step: one, or one for each channel."
    )
    zero_point: tuple[int, ...] = Field(
        (0,), min_length=1, description="The integer that stands for 0, likewise."
    )
    axis: NonNegativeInt | None = Field(
        None, description="The axis of the channels, counting the batch axis."
    )

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        counts = {len(self.scale), len(self.zero_point)} - {1}
        if len(counts) > 1:
            raise ValueError("`scale` and `zero_point` differ in length")
        if counts and not self.axis:
            raise ValueError("a value for each channel needs an `axis`, which cannot be the batch axis")
        return self


class TensorSpec(Node):
    closed = True
    spellings: ClassVar[dict[str, str]] = {"element_type": "dtype", "quantisation": "quantization"}

    name: str = Field("", description="The tensor's name. Without one, it goes by position.")
    dtype: Literal[ElementType, "bfloat16"] | None = Field(None, description="The tensor's type.")
    shape: tuple[Annotated[int | str, BeforeValidator(_axis)], ...] | None = Field(
        None, description="Every axis, the batch axis too: a size, a symbol, or -1 for any size."
    )
    quantization: Quantization | None = Field(
        None, description="The real numbers that its integers stand for, if the file does not say."
    )
    tile: tuple[PositiveInt, ...] | None = Field(
        None,
        min_length=1,
        description="The graph holds it in tiles of this size along each axis after the batch axis.",
    )

    @model_validator(mode="after")
    def _check_tile(self) -> Self:
        sizes = (self.shape or ())[1:]
        if self.tile and (
            len(sizes) != len(self.tile) or not all(isinstance(size, int) and size > 0 for size in sizes)
        ):
            raise ValueError(
                f"`tile` needs the untiled `shape`: the batch axis, and then {len(self.tile)} fixed sizes"
            )
        return self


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

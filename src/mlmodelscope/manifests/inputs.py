"""What a model takes, and how automatic processing prepares it."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from mlmodelscope.manifests.node import Node

ElementType = Literal[
    "float16", "float32", "float64", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64", "bool", "string",
]  # fmt: skip
Layout = Literal["CHW", "HWC"]


class InputParameters(Node):
    closed = True
    spellings: ClassVar[dict[str, str]] = {
        "layer_name": "input_layer",
        "color_space": "color_mode",
        "std": "scale",
        "max_length": "max_tokens",
        "max_seq_length": "max_tokens",
        "truncation": "truncate",
    }

    input_layer: str | None = Field(None, description="The graph's input: a name, or digits for a position.")
    element_type: ElementType | None = Field(
        None, description="The tensor's type. Images default to float32."
    )
    dimensions: tuple[int, ...] | None = Field(
        None, description="For an image: channels, height and width, whatever the layout."
    )
    layout: Layout | None = Field(
        None, description="The order of an image tensor's axes. `HWC`, except with a `feature` output."
    )
    color_mode: Literal["RGB", "BGR"] = Field("RGB", description="The order of the tensor's channels.")
    mean: tuple[float, ...] = Field((0.0,), description="Subtracted from each pixel; in R, G, B order.")
    scale: tuple[float, ...] = Field((1.0,), description="Divides each pixel after `mean`; in R, G, B order.")
    mean_order: Literal["RGB", "BGR"] | None = Field(
        None, exclude=True, description="The order that `mean` and `scale` are written in. By default `RGB`."
    )
    pixel_range: Literal["0-255", "0-1"] | None = Field(
        None, description="The units of `mean` and `scale`. With `0-1`, pixels are first divided by 255."
    )
    resize: Literal["stretch", "center_crop", "letterbox"] = Field(
        "stretch", description="How an image reaches `dimensions`."
    )
    shorter_side: PositiveInt | None = Field(
        None, description="With `center_crop`: the shorter side's length before cropping."
    )
    crop_rounding: Literal["even", "down"] = Field(
        "even",
        description="With `center_crop`: how a margin of half a pixel is rounded. "
        "`even` is torchvision's and timm's way, and `down` is transformers'.",
    )
    pad_value: int = Field(114, ge=0, le=255, description="With `letterbox`: the grey level of the padding.")
    max_dimension: PositiveInt | None = Field(
        None, description="Scale so that the longer side has this length. Overrides `dimensions`."
    )
    min_dimension: PositiveInt | None = Field(
        None, description="Scale so that the shorter side has this length. Overrides `dimensions`."
    )
    longest_side: PositiveInt | None = Field(
        None, description="With `min_dimension`: scale less where the longer side would pass this length."
    )
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = Field(
        "bilinear", description="The resampling filter."
    )
    decode: Literal["scaled", "exact"] = Field(
        "scaled", description="`scaled` decodes a large JPEG at a reduced size, at least twice the target."
    )
    max_tokens: PositiveInt | None = Field(
        None, description="For text: the most tokens that the model takes, special ones included."
    )
    truncate: bool = Field(
        False, description="Cut a text at `max_tokens`. Otherwise a longer one is refused."
    )
    prefix: str = Field("", description="Put before every text, with one space between.")
    pad_token: str | None = Field(None, description="The token that pads a text. By default the tokenizer's.")
    attention_mask_layer: str | None = Field(
        None, description="The graph's input that tells tokens from padding. By default found by its name."
    )
    token_types_layer: str | None = Field(
        None, description="The graph's input for token types. By default found by its name."
    )
    allow_nan: bool = Field(False, description="The tensor may hold NaN, as for missing values.")
    keep_aspect_ratio: bool | None = Field(
        None, description="For readers: `max_dimension` and `min_dimension` always keep it."
    )
    input_type: str = Field("", description="For readers: whether a `raw` input is a `scalar` or a `slice`.")
    url: str = Field("", description="For readers: sample values of a `raw` input.")

    # Fields that are excluded from dumps are only ever written. Loading applies, moves or drops them.
    crop_method: str = Field("", exclude=True, description="Has no effect. Use `resize`.")
    crop_ratio: float | None = Field(None, exclude=True, description="Has no effect. Use `shorter_side`.")
    crop_dimensions: tuple[int, ...] = Field((), exclude=True, description="Has no effect. Use `dimensions`.")


class Input(Node):
    closed = True

    type: Literal["image", "text", "raw", "general"] = Field(description="What the caller passes.")
    description: str = Field("", description="For readers.")
    parameters: InputParameters = Field(default_factory=InputParameters, description="How it is prepared.")

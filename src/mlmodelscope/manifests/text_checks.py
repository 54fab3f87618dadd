"""Mistakes in how text is tokenized and how embeddings are pooled."""

from mlmodelscope.manifests import urls
from mlmodelscope.manifests.documents import Hooks
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.tree import Scalar
from mlmodelscope.manifests.unused_keys import refuse_unused, set_keys

_TOKENIZER: KeyPath = ("model", "tokenizer_path")
_INPUT: KeyPath = ("inputs", 0, "parameters")
_TOKENIZER_KEYS = ("max_tokens", "truncate", "prefix", "pad_token")
_LAYER_KEYS = ("input_layer", "attention_mask_layer", "token_types_layer")
_IMAGE_KEYS = ("dimensions", "mean", "scale", "pixel_range", "resize", "max_dimension", "min_dimension")
_EMBEDDING_KEYS = ("pooling", "normalize")
_SCORE_KEYS = ("probabilities_layer", "probabilities_transform")
_INPUT_HOOKS = ("before_preprocess", "preprocess", "after_preprocess")
_NEIGHBOURS = ("tokenizer_config.json", "special_tokens_map.json", "config.json", "vocab.json")
_OTHER_FORMATS = (".txt", ".model", ".spm", ".bpe", ".tiktoken")
# Where a tokenizer_config.json knows no limit, it holds 1e30.
MAX_TOKENS = 1 << 20


def check_text(manifest: Manifest, hooks: Hooks, report: Report) -> None:
    if manifest.model.tokenizer_path:
        _check_tokenizer_is_applied(manifest, hooks, report)
    elif not report.has_refused_within("model"):
        _check_without_tokenizer(manifest, hooks, report)
    for index, output in enumerate(manifest.outputs):
        if output.type == "embedding" or set_keys(output.parameters, _EMBEDDING_KEYS):
            _check_embedding(index, manifest, hooks, report)


def _is_dropped(step: str, manifest: Manifest, hooks: Hooks) -> bool:
    """A hook on the other side has turned it off, and the author has not said that this is meant."""
    return not getattr(manifest, step) and step not in hooks.names


def _check_without_tokenizer(manifest: Manifest, hooks: Hooks, report: Report) -> None:
    hint = "it needs `type: text`, and a tokenizer.json as `tokenizer_path` under `model`"
    for index, entry in enumerate(manifest.inputs):
        refuse_unused(entry.parameters, _TOKENIZER_KEYS, ("inputs", index, "parameters"), hint, report)
    first = manifest.inputs[0]
    is_explained = first.parameters.element_type == "string" or set_keys(first.parameters, _TOKENIZER_KEYS)
    if first.type == "text" and hooks.names.isdisjoint(_INPUT_HOOKS) and not (is_explained or manifest.hooks):
        hint = "set `tokenizer_path` under `model`, or `element_type: string` if the graph takes strings"
        report.warning("NO_TOKENIZER", ("inputs", 0, "type"), "nothing turns the text into tokens", hint)


def _check_tokenizer_is_applied(manifest: Manifest, hooks: Hooks, report: Report) -> None:
    unused = "the tokenizer would not be applied"
    if report.is_refused(("inputs", 0, "type")):
        return
    if manifest.inputs[0].type != "text":
        report.error("UNUSED_KEY", _TOKENIZER, unused, "give the input `type: text`")
    elif hooks.automatic_preprocess:
        _check_tokenizer_name(manifest.model.tokenizer_path, report)
        _check_text_input(manifest, report)
    elif _is_dropped("preprocess", manifest, hooks):
        message = f"the `postprocess` hook turns off automatic preprocessing, so {unused}"
        report.error("DROPPED_STEP", _TOKENIZER, message, "write `preprocess: auto` to keep it")
    else:
        hint = (
            "`preprocess` replaces it; use `before_preprocess` or `after_preprocess`, or list it in `extra`"
        )
        report.error("UNUSED_KEY", _TOKENIZER, unused, hint)


def _check_tokenizer_name(path: str, report: Report) -> None:
    name = urls.last_segment(path)
    if name.lower() in _NEIGHBOURS or name.lower().endswith(_OTHER_FORMATS):
        hint = "name the model's tokenizer.json; transformers' `save_pretrained` writes one"
        report.refuse("BAD_VALUE", _TOKENIZER, f"`{name}` is not a whole tokenizer", hint)


def _check_text_input(manifest: Manifest, report: Report) -> None:
    parameters = manifest.inputs[0].parameters
    if len(manifest.inputs) > 1:
        hint = "list only the text; the tokenizer makes the mask and the token types"
        report.error("UNUSED_KEY", ("inputs", 1, "type"), "a model with a tokenizer takes one text", hint)
    hint = "give the length that the model was trained for, such as its `max_seq_length`"
    if parameters.max_tokens is None:
        report.error("MISSING_KEY", (*_INPUT, "max_tokens"), "a text input needs `max_tokens`", hint)
    elif parameters.max_tokens > MAX_TOKENS:
        message = f"`{report.spelling((*_INPUT, 'max_tokens'))}` is above the limit of {MAX_TOKENS:,}"
        report.error("BAD_VALUE", (*_INPUT, "max_tokens"), message, hint)
    refuse_unused(parameters, _IMAGE_KEYS, _INPUT, "remove it; `max_tokens` sets a text's size", report)
    if parameters.element_type in ("string", "bool"):
        message = f"a tensor of {parameters.element_type} cannot hold token ids"
        report.error("BAD_VALUE", (*_INPUT, "element_type"), message, "remove it, to use the graph's type")
    seen: dict[str, str] = {}
    for key in set_keys(parameters, _LAYER_KEYS):
        if (first := seen.setdefault(getattr(parameters, key), key)) != key:
            message = f"`{key}` and `{first}` name one input"
            report.error("CONFLICTING_KEY", (*_INPUT, key), message, "give each its own")
    _, written = report.written.get((*_INPUT, "prefix"), (None, None))
    if parameters.prefix and isinstance(written, Scalar) and written.text != f"{parameters.prefix} ":
        hint = f'write "{parameters.prefix} " if that is meant; a `before_preprocess` hook can add any text'
        report.error("PREFIX_SPACE", (*_INPUT, "prefix"), "one space is put after the prefix", hint)


def _check_embedding(index: int, manifest: Manifest, hooks: Hooks, report: Report) -> None:
    output, path = manifest.outputs[index], ("outputs", index, "parameters")
    keys = set_keys(output.parameters, _EMBEDDING_KEYS)
    if report.is_refused(("outputs", index, "type")):
        return
    if index:
        refuse_unused(output.parameters, keys, path, "only the first output is decoded", report)
    elif output.type != "embedding":
        refuse_unused(output.parameters, keys, path, "it needs `type: embedding`", report)
    elif hooks.automatic_postprocess:
        refuse_unused(
            output.parameters, _SCORE_KEYS, path, "an embedding is read from `output_layer`", report
        )
    elif keys and _is_dropped("postprocess", manifest, hooks):
        message = (
            f"the `preprocess` hook turns off automatic postprocessing, so `{keys[0]}` would not be applied"
        )
        report.error("DROPPED_STEP", (*path, keys[0]), message, "write `postprocess: auto` to keep it")
    else:
        hint = "`postprocess` replaces it; `after_postprocess` gets the finished embeddings"
        refuse_unused(output.parameters, keys, path, hint, report)

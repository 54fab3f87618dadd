"""What the files beside a Hugging Face tokenizer state about their model."""

import json
from pathlib import Path
from typing import Any

from mlmodelscope.api.drafting import Stated
from mlmodelscope.manifests.text_checks import MAX_TOKENS

_POOLINGS = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_lasttoken": "last",
}
# As transformers' pipeline reads a classifier's logits.
_TRANSFORMS = {
    None: "softmax",
    "single_label_classification": "softmax",
    "multi_label_classification": "sigmoid",
}


def stated_length(folder: Path) -> dict[str, Stated]:
    for file, key in (
        ("sentence_bert_config.json", "max_seq_length"),
        ("tokenizer_config.json", "model_max_length"),
    ):
        length = _read(folder / file, dict).get(key)
        if isinstance(length, int) and 0 < length <= MAX_TOKENS:
            return {"max_tokens": Stated(length, file)}
    return {}


def stated_embedding(folder: Path) -> dict[str, Stated]:
    """Nothing unless sentence-transformers does no more to the token vectors than a manifest can."""
    modules = [each for each in _read(folder / "modules.json", list) if isinstance(each, dict)]
    steps = [str(module.get("type")).rpartition(".")[2] for module in modules]
    if steps not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        return {}
    file = "1_Pooling/config.json"
    pooling = _read(folder / file, dict)
    modes = [key for key, is_on in pooling.items() if key.startswith("pooling_mode") and is_on]
    changes_text = _read(folder / "sentence_bert_config.json", dict).get("do_lower_case") or _read(
        folder / "config_sentence_transformers.json", dict
    ).get("default_prompt_name")
    if len(modes) != 1 or modes[0] not in _POOLINGS or pooling.get("include_prompt") is False or changes_text:
        return {}
    return {
        "type": Stated("embedding", "modules.json"),
        "pooling": Stated(_POOLINGS[modes[0]], file),
        "normalize": Stated(json.dumps("Normalize" in steps), "modules.json"),
    }


def stated_classifier(folder: Path, classes: object) -> dict[str, Stated]:
    """Nothing for a model of one score, which is most often a reranker's or a regression's."""
    config = _read(folder / "config.json", dict)
    labels = config.get("id2label")
    is_classifier = "ForSequenceClassification" in str(config.get("architectures"))
    if not (is_classifier and isinstance(labels, dict) and len(labels) == classes != 1):
        return {}
    transform = next((name for kind, name in _TRANSFORMS.items() if kind == config.get("problem_type")), None)
    if transform is None:
        return {}
    return {
        "type": Stated("classification", "config.json"),
        "probabilities_transform": Stated(transform, "config.json"),
    }


def _read(path: Path, kind: type) -> Any:
    """A file that is missing or damaged states nothing, and the author is asked instead."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return kind()
    return content if isinstance(content, kind) else kind()

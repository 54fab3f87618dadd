"""A model's golden cases, read from its folder: inputs, baselines and the verdict on an answer."""

import hashlib
import io
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import orjson

from mlmodelscope.errors import InputError, ModelError, ModelscopeError
from mlmodelscope.manifests.baselines import Hashes, named_cases, parse_hashes
from mlmodelscope.manifests.goldens import BASELINE_SUFFIX, HASHES_FILE, GoldenCase
from mlmodelscope.manifests.resources import GOLDENS_FOLDER, golden_input_name
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.drift import Answer, Drift, find_drift
from mlmodelscope.predictor.input_files import MAX_INPUT_BYTES, read_input_file
from mlmodelscope.predictor.payloads import parse_arrays, parse_json
from mlmodelscope.predictor.serializing import dump_json
from mlmodelscope.predictor.signature import Array

RAW = Options(raw=True)
# Every class, since which are among the best few can hang on the last digit.
DECODED = Options(top_k=1 << 30)
_OUTPUT_PREFIX, _RESULT = "outputs/", "result.json"


@dataclass(frozen=True)
class Golden:
    name: str
    case: GoldenCase
    bundle: Bundle
    recorded: Callable[[], Hashes]

    def read_input(self) -> object:
        path = self.bundle.file(golden_input_name(self.name, self.case))
        return (
            read_input_file(path, self.bundle.manifest.inputs[0].type == "text") if path else self.case.text
        )

    @cached_property
    def input_sha256(self) -> str:
        path = self.bundle.file(golden_input_name(self.name, self.case))
        return hashlib.sha256(path.read_bytes() if path else self.case.text.encode()).hexdigest()

    def baseline(self) -> Answer | None:
        """Raises ModelError if the baseline or its input is not as it was recorded."""
        hashes = self.recorded().get(self.name)
        if hashes is None:
            return None
        file = self.name + BASELINE_SUFFIX
        path = self.bundle.file(f"{GOLDENS_FOLDER}/{file}")
        if path is None:
            raise _changed(f"the baseline file {file} is gone")
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != hashes.get("baseline"):
            raise _changed(f"the baseline file {file} has changed since it was recorded")
        if self.input_sha256 != hashes.get("input"):
            raise _changed("the case's input has changed since it was recorded")
        return _unpack(content, file)

    def drift(self, expected: Answer, found: Answer) -> list[Drift]:
        return find_drift(expected, found, self.case)


def goldens_of(bundle: Bundle) -> list[Golden]:
    recorded = cache(partial(_read_hashes, bundle))
    return [Golden(name, case, bundle, recorded) for name, case in named_cases(bundle.manifest)]


def _read_hashes(bundle: Bundle) -> Hashes:
    path = bundle.file(f"{GOLDENS_FOLDER}/{HASHES_FILE}")
    try:
        return parse_hashes(path.read_bytes()) if path else {}
    except ValueError as error:
        raise _changed(f"{HASHES_FILE} cannot be read: {error}") from None


async def verify_goldens(bundle: Bundle, predict: Callable[[object, Options], Awaitable[Result]]) -> None:
    """Raises ModelError unless each recorded case gives its baseline's answer."""
    for golden in goldens_of(bundle):
        try:
            if (baseline := golden.baseline()) is None:
                continue
            data = golden.read_input()
            drift = golden.drift(baseline, to_answer(await predict(data, RAW), await predict(data, DECODED)))
        except ModelscopeError as error:
            place = f"golden case {golden.name}"
            raise ModelError(error.cause, code=error.code, place=place, hint=error.hint) from None
        if drift:
            raise ModelError(
                "\n  ".join([f"the golden case {golden.name} has drifted", *map(str, drift)]),
                code="GOLDEN_DRIFT",
                hint="`modelscope test` reports on every case.",
            )


def to_answer(outputs: dict[str, Array], result: Result) -> Answer:
    arrays = {
        name: array.astype(str) if array.dtype.kind == "O" else array for name, array in outputs.items()
    }
    repeats_outputs = (
        isinstance(result, dict)
        and result.keys() == outputs.keys()
        and all(isinstance(result[name], np.ndarray) for name in outputs)
        and all(
            np.array_equal(result[name], array, equal_nan=array.dtype.kind == result[name].dtype.kind == "f")
            for name, array in outputs.items()
        )
    )
    return Answer(arrays, None if repeats_outputs else orjson.loads(dump_json(result)))


def pack(answer: Answer) -> bytes:
    """A baseline file's content. NumPy gives its members a fixed date, so equal answers give equal files."""
    arrays: dict[str, Any] = {_OUTPUT_PREFIX + name: array for name, array in answer.outputs.items()}
    arrays[_RESULT] = np.frombuffer(orjson.dumps(answer.result), np.uint8)
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def tensor_hashes(answer: Answer) -> dict[str, str]:
    return {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in answer.outputs.items()}


def _unpack(content: bytes, file: str) -> Answer:
    try:
        arrays = parse_arrays(content, MAX_INPUT_BYTES)
        if not isinstance(arrays, dict):
            raise KeyError(_RESULT)
        result = parse_json(arrays.pop(_RESULT).tobytes())
    except (InputError, KeyError):
        raise _changed(f"{file} is not a baseline file") from None
    return Answer({name.removeprefix(_OUTPUT_PREFIX): array for name, array in arrays.items()}, result)


def _changed(cause: str) -> ModelError:
    return ModelError(
        cause,
        code="BASELINE_CHANGED",
        hint="Restore it. If the change is meant, run `modelscope test --record --overwrite`.",
    )

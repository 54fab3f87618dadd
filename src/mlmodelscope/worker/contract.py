"""Checks one call against a graph's signature. The predictor and the graphs that hooks call share it."""

from functools import lru_cache
from typing import Any, Collection, Dict, List, Optional, Sequence, Tuple

import numpy as np

from .adapters import Array
from .failures import Failure

Form = Tuple[Any, Tuple[Optional[int], ...]]
"""A tensor's dtype and shape. A size that is not known yet is None, and fits anything."""
Domain = Dict[str, Any]
"""`min`, `max` (which may be None) and `step`; or `enum`."""

_REMEMBERED_FORMS = 512


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, str):
        return dtype
    return "string" if dtype.kind in "OSU" else str(dtype.name)


def format_shape(shape: Optional[Sequence[Any]]) -> str:
    if shape is None:
        return "[...]"
    return "[" + ", ".join("?" if axis is None else str(axis) for axis in shape) + "]"


def format_domain(domain: Domain) -> str:
    if "enum" in domain:
        return "one of " + ", ".join(map(str, domain["enum"]))
    end = " or more" if domain["max"] is None else f" to {domain['max']}"
    return f"{domain['min']}{end}" + (f" in steps of {domain['step']}" if domain["step"] > 1 else "")


def size_from(domain: Domain, size: int) -> Optional[int]:
    """The smallest size in the domain that is not below `size`."""
    if "enum" in domain:
        return min((choice for choice in domain["enum"] if choice >= size), default=None)
    size = max(size, domain["min"])
    size += (domain["min"] - size) % domain["step"]
    return size if domain["max"] is None or size <= domain["max"] else None


def is_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def forms_of(arrays: Sequence[Array]) -> Tuple[Form, ...]:
    return tuple([(array.dtype, array.shape) for array in arrays])


class Contract:
    def __init__(
        self,
        signature: Dict[str, Any],
        nan_inputs: Collection[int] = (),
        non_finite_outputs: Collection[int] = (),
    ) -> None:
        """The two collections hold the positions of tensors that the manifest exempts."""
        self._signature = signature
        self._nan_inputs = nan_inputs
        self._non_finite_outputs = non_finite_outputs
        self._constraints = signature["constraints"]
        self.input_fault = lru_cache(_REMEMBERED_FORMS)(self._input_fault)
        self._remembered_output_fault = lru_cache(_REMEMBERED_FORMS)(self._output_fault)

    def check_input_values(self, inputs: Sequence[Array]) -> None:
        for position, tensor in enumerate(inputs):
            if is_finite(tensor):
                continue
            name = self._name("inputs", position)
            if np.isinf(tensor).any():
                raise Failure("INVALID_ARGUMENT", f"{name} holds infinity")
            if position not in self._nan_inputs:
                raise Failure("INVALID_ARGUMENT", f"{name} holds NaN, and the input has no allow_nan")

    def check_outputs(self, inputs: Sequence[Array], outputs: Sequence[Any]) -> None:
        for position in range(max(len(outputs), len(self._signature["outputs"] or ()), 1)):
            output = outputs[position] if position < len(outputs) else None
            if output is None:
                name = self._name("outputs", position)
                raise Failure("MODEL_EMPTY_OUTPUT", f"the model gave nothing for {name}")
            if not isinstance(output, np.ndarray):
                raise _broken(f"{self._name('outputs', position)} is a {type(output).__name__}, not a tensor")
        fault = self._remembered_output_fault(
            forms_of(inputs) if self._constraints else (), forms_of(outputs)
        )
        if fault:
            raise _broken(fault)
        for position, output in enumerate(outputs):
            if not is_finite(output) and position not in self._non_finite_outputs:
                what = "NaN" if np.isnan(output).any() else "infinity"
                raise _broken(f"{self._name('outputs', position)} holds {what}")

    def _input_fault(self, inputs: Tuple[Form, ...]) -> Optional[str]:
        return self._misfit("inputs", inputs) or self._breach({"inputs": inputs})

    def _output_fault(self, inputs: Tuple[Form, ...], outputs: Tuple[Form, ...]) -> Optional[str]:
        return self._misfit("outputs", outputs) or self._breach({"inputs": inputs, "outputs": outputs})

    def _name(self, side: str, position: int) -> str:
        listed = self._signature[side] or ()
        return str(listed[position]["name"]) if position < len(listed) else f"{side[:-1]} {position}"

    def _misfit(self, side: str, forms: Sequence[Form]) -> Optional[str]:
        listed = self._signature[side]
        if listed is None:
            return None
        if len(forms) != len(listed):
            names = ", ".join(tensor["name"] for tensor in listed)
            return f"there are {len(forms)} {side}, but the graph has {len(listed)} ({names})"
        return next(filter(None, map(_tensor_misfit, listed, forms)), None)

    def _breach(self, given: Dict[str, Sequence[Form]]) -> Optional[str]:
        for constraint in self._constraints:
            values = set()
            sizes: List[str] = []
            for side, position, axis, factor, offset in constraint["terms"]:
                if side not in given:
                    continue
                name, shape = self._name(side, position), given[side][position][1]
                if axis >= len(shape):
                    return f"{constraint['text']} cannot hold: {name} is {format_shape(shape)}"
                if shape[axis] is not None:
                    values.add(factor * shape[axis] + offset)
                    sizes.append(f"axis {axis} of {name} is {shape[axis]}")
            if len(values) > 1:
                return f"{constraint['text']} does not hold: {' and '.join(sizes)}"
        return None


def _tensor_misfit(tensor: Dict[str, Any], form: Form) -> Optional[str]:
    name, wanted = tensor["name"], tensor["shape"]
    dtype, shape = dtype_name(form[0]), form[1]
    if tensor["dtype"] not in (None, dtype):
        return f"{name} is {dtype}, but the graph has {tensor['dtype']}"
    if wanted is None:
        return None
    both = f"{name} is {format_shape(shape)}, but the graph has {format_shape(wanted)}"
    if len(shape) != len(wanted):
        return f"{both}: {len(shape)} axes for {len(wanted)}"
    for axis, (size, expected) in enumerate(zip(shape, wanted)):
        if size is None:
            continue
        if isinstance(expected, int) and size != expected:
            return f"{both}: axis {axis} is {size} for {expected}"
        domain = tensor["domains"][axis] if tensor["domains"] else None
        if domain and size_from(domain, size) != size:
            return f"{both}: axis {axis} is {size}, and {expected} is {format_domain(domain)}"
    return None


def _broken(cause: str) -> Failure:
    return Failure("MODEL_OUTPUT_CONTRACT_FAILED", cause)

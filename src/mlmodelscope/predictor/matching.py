"""Matches one variant against a signature, and narrows the signature to what the variant declares."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

from mlmodelscope.manifests import contracts
from mlmodelscope.manifests.contracts import ANY_SIZE, TensorSpec, Variant, parse_constraint
from mlmodelscope.predictor.native_forms import MismatchError, with_declared_form
from mlmodelscope.predictor.signature import SIDES, Axis, Constraint, Side, Signature, TensorInfo, Term
from mlmodelscope.worker.contract import Domain, format_domain, format_shape, size_from

Symbols = dict[str, int | Domain]
_UNBOUNDED: Domain = {"min": 0, "max": None, "step": 1}
_BY_POSITION = re.compile(r"(inputs|outputs)\[(\d+)\]")


class Matcher:
    def __init__(self, variant: Variant, *, renames: bool = False, sizes_are_limits: bool = False) -> None:
        """With `renames`, the variant may name tensors that go by position.

        With `sizes_are_limits`, a constant in the signature may be the largest size of a free axis.
        """
        self.symbols: Symbols = {}
        self._variant = variant
        self._renames = renames
        self._sizes_are_limits = sizes_are_limits
        self._bound_at: dict[str, str] = {}

    def narrow(self, signature: Signature) -> Signature:
        """Raises MismatchError."""
        pairs = {side: self._pair(side, signature.side(side)) for side in SIDES}
        for side in SIDES:
            for info, spec in pairs[side] or ():
                self._bind(info, spec)
        inputs, outputs = (
            None if (paired := pairs[side]) is None else tuple(self._tensor(side, *pair) for pair in paired)
            for side in SIDES
        )
        narrowed = Signature(inputs, outputs)
        constraints = {constraint.terms: constraint for constraint in signature.constraints}
        for text in self._variant.constraints:
            terms = tuple(_term(text, written, narrowed) for written in parse_constraint(text))
            constraints.setdefault(terms, Constraint(text, terms))
        narrowed = replace(narrowed, constraints=tuple(constraints.values()))
        _check_constraints_can_hold(narrowed)
        return narrowed

    def _pair(
        self, side: Side, infos: Sequence[TensorInfo] | None
    ) -> list[tuple[TensorInfo, TensorSpec]] | None:
        specs = getattr(self._variant, side)
        if specs is None:
            return None if infos is None else [(info, TensorSpec()) for info in infos]
        if infos is None:
            infos = [TensorInfo(spec.name or str(position)) for position, spec in enumerate(specs)]
            return [(with_declared_form(info, spec), spec) for info, spec in zip(infos, specs, strict=True)]
        positions = {info.name: position for position, info in enumerate(infos)}
        listed = ", ".join(map(str, infos))
        if len(specs) != len(infos) and (side == "inputs" or not all(spec.name for spec in specs)):
            raise MismatchError(f"it lists {len(specs)} {side}, but the graph has {len(infos)}: {listed}")
        placed: dict[int, TensorSpec] = {}
        for position, spec in enumerate(specs):
            if spec.name in positions:
                position = positions[spec.name]
            elif spec.name and not (self._renames and len(specs) == len(infos)):
                raise MismatchError(f"it lists {spec.name}, but the graph's {side} are {listed}")
            if placed.setdefault(position, spec) is not spec:
                raise MismatchError(f"it lists {infos[position].name} twice")
        in_order = [placed.get(position, TensorSpec()) for position in range(len(infos))]
        return [(with_declared_form(info, spec), spec) for info, spec in zip(infos, in_order, strict=True)]

    def _bind(self, info: TensorInfo, spec: TensorSpec) -> None:
        if spec.dtype and info.dtype not in (None, spec.dtype):
            raise MismatchError(f"{info.name} is declared {spec.dtype}, but the graph has {info.dtype}")
        if spec.shape is None or info.shape is None:
            return
        if len(spec.shape) != len(info.shape):
            raise _misfit(info, spec, f"{len(spec.shape)} axes for {len(info.shape)}")
        for axis, (symbol, size) in enumerate(zip(spec.shape, info.shape, strict=True)):
            if not isinstance(symbol, str):
                continue
            found: int | Domain | None
            if symbol in self._variant.dynamic:
                found = _domain(self._variant.dynamic[symbol]) or info.domain(axis)
            else:
                found = size if isinstance(size, int) else None
            if found is None:
                continue
            place = self._bound_at.setdefault(symbol, f"axis {axis} of {info.name}")
            if (first := self.symbols.setdefault(symbol, found)) != found:
                reason = f"axis {axis} is {_show(found)}, but {symbol} is {_show(first)} from {place}"
                raise _misfit(info, spec, reason)

    def _tensor(self, side: Side, info: TensorInfo, spec: TensorSpec) -> TensorInfo:
        named = replace(info, name=spec.name or info.name, dtype=spec.dtype or info.dtype)
        if spec.shape is None:
            return named
        axes = [self._axis(side, info, spec, axis, declared) for axis, declared in enumerate(spec.shape)]
        domains = tuple(domain for _, domain in axes)
        return replace(named, shape=tuple(size for size, _ in axes), domains=domains if any(domains) else ())

    def _axis(
        self, side: Side, info: TensorInfo, spec: TensorSpec, axis: int, declared: int | str
    ) -> tuple[Axis, Domain | None]:
        size, offered = info.shape[axis] if info.shape else None, info.domain(axis)
        if declared == ANY_SIZE:
            return size, offered
        has = size if isinstance(size, int) else format_domain(offered) if offered else "a free size"
        if isinstance(size, int) and self._sizes_are_limits and declared in self._variant.dynamic:
            size, offered = None, {**_UNBOUNDED, "max": size}
        if isinstance(declared, str) and declared in self._variant.dynamic:
            domain = self.symbols.setdefault(
                declared, _domain(self._variant.dynamic[declared]) or offered or _UNBOUNDED
            )
            assert not isinstance(domain, int)
            if isinstance(size, int) or (offered and not _within(domain, offered)):
                wanted = "dynamic" if domain == _UNBOUNDED else format_domain(domain)
                raise _misfit(info, spec, f"axis {axis} is {declared} ({wanted}) for {has}")
            return declared, None if domain == _UNBOUNDED else domain
        constant = self.symbols.get(declared) if isinstance(declared, str) else declared
        # Exporters often leave an output's axis free although the inputs fix it.
        is_fixed = isinstance(size, int) or (side == "outputs" and constant is not None)
        if isinstance(declared, str) and info.shape is not None and not is_fixed:
            reason = f"axis {axis} is the static symbol {declared} for {has}; list it under `dynamic`"
            raise _misfit(info, spec, reason)
        if not isinstance(constant, int):
            return declared, None
        if (isinstance(size, int) and size != constant) or (
            offered and size_from(offered, constant) != constant
        ):
            raise _misfit(info, spec, f"axis {axis} is {constant} for {has}")
        return constant, None


def _misfit(info: TensorInfo, spec: TensorSpec, reason: str) -> MismatchError:
    declared, found = format_shape(spec.shape), format_shape(info.shape)
    return MismatchError(f"{info.name} is declared {declared}, but the graph has {found}: {reason}")


def _show(value: int | Domain) -> str:
    return str(value) if isinstance(value, int) else format_domain(value)


def _domain(written: contracts.Domain) -> Domain | None:
    if written.enum is not None:
        return {"enum": sorted(set(written.enum))}
    domain = {"min": written.min or 0, "max": written.max, "step": written.step or 1}
    return None if domain == _UNBOUNDED else domain


def _within(inner: Domain, outer: Domain) -> bool:
    if "enum" in inner:
        sizes = inner["enum"]
    elif inner["max"] is None:
        if "enum" in outer or outer["max"] is not None:
            return False
        sizes = [inner["min"], inner["min"] + inner["step"]]
    else:
        sizes = range(inner["min"], inner["max"] + 1, inner["step"])
        if "enum" not in outer:
            sizes = [*sizes[:2], sizes[-1]]
    return all(size_from(outer, size) == size for size in sizes)


def _term(text: str, written: contracts.WrittenTerm, signature: Signature) -> Term:
    by_position = _BY_POSITION.fullmatch(written.tensor)
    for side in SIDES:
        for position, info in enumerate(signature.side(side) or ()):
            if written.tensor != info.name and not (
                by_position and by_position.groups() == (side, str(position))
            ):
                continue
            if info.shape is not None and written.axis >= len(info.shape):
                raise MismatchError(f"{text} names axis {written.axis}, but the graph has {info}")
            return Term(side, position, written.axis, written.factor, written.offset)
    known = ", ".join(info.name for side in SIDES for info in signature.side(side) or ())
    raise MismatchError(f"{text} names {written.tensor}, but the graph has {known or 'no names'}")


def _check_constraints_can_hold(signature: Signature) -> None:
    relations: dict[object, tuple[object, str]] = {}
    for constraint in signature.constraints:
        constants: dict[int, str] = {}
        for term in constraint.terms:
            info = (signature.side(term.side) or ())[term.position]
            if info.shape and isinstance(size := info.shape[term.axis], int):
                constants[term.factor * size + term.offset] = f"axis {term.axis} of {info.name} is {size}"
        if len(constants) > 1:
            raise MismatchError(f"{constraint.text} can never hold: {' and '.join(constants.values())}")
        for one, other in combinations(sorted(term for term in constraint.terms if term.factor), 2):
            line = Fraction(other.factor, one.factor), Fraction(other.offset - one.offset, one.factor)
            known, text = relations.setdefault((one[:3], other[:3]), (line, constraint.text))
            if known != line:
                raise MismatchError(f"{constraint.text} contradicts {text}")

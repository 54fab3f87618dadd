"""Versions, their one order, and ranges as npm reads them."""

import operator
import re
from dataclasses import dataclass
from functools import lru_cache

import nodesemver
from semver import Version

from mlmodelscope.errors import ManifestError

__all__ = ["LATEST", "Range", "Version", "parse_model_version", "parse_range", "parse_version"]

LATEST = "latest"

_MAX_LENGTH = 200
# A model without a version is `latest`, so it stands above every number that the length limit allows.
_UNNUMBERED = Version(10**_MAX_LENGTH)

_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")
_SUFFIX = r"(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?"
_VERSION = re.compile(rf"[vV]?(?P<numbers>[0-9]+(?:\.[0-9]+){{0,2}})(?P<suffix>{_SUFFIX})")
_TERM = re.compile(
    r"(?P<operator>==|=>|=<|~>|!=|>=|<=|[<>=~^]|)[vV]?"
    rf"(?P<numbers>(?:[0-9]+|[xX*])(?:\.(?:[0-9]+|[xX*])){{0,2}})(?P<suffix>{_SUFFIX})"
)
_ALIASES = {"==": "=", "=>": ">=", "=<": "<=", "~>": "~"}
_COMPARISONS = {
    "": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

_Bound = tuple[str, Version]


@dataclass(frozen=True)
class _Interval:
    bounds: tuple[_Bound, ...]
    holes: tuple[tuple[_Bound, ...], ...] = ()

    def spans(self, version: Version) -> bool:
        return _within(version, self.bounds) and not any(_within(version, hole) for hole in self.holes)

    def asks_for(self, version: Version) -> bool:
        return not version.prerelease or any(
            bound.prerelease and bound.to_tuple()[:3] == version.to_tuple()[:3] for _, bound in self.bounds
        )


@dataclass(frozen=True)
class Range:
    """A set of versions. Test one with `version in range`."""

    _intervals: tuple[_Interval, ...]

    def __contains__(self, version: Version) -> bool:
        if version is _UNNUMBERED:
            return self._intervals == (_Interval(()),)
        return any(part.spans(version) and part.asks_for(version) for part in self._intervals)

    def spans(self, version: Version) -> bool:
        """Whether the version would match if prereleases needed no asking for."""
        return version is not _UNNUMBERED and any(part.spans(version) for part in self._intervals)

    def __str__(self) -> str:
        """One spelling for all the ways to write the same bounds."""
        return " || ".join(sorted({_spell(part) for part in self._intervals}))


@lru_cache(maxsize=4096)
def parse_version(text: str) -> Version:
    """One to three numbers, missing ones being zero. A build suffix such as `+cu117` never affects order."""
    if len(text) <= _MAX_LENGTH and (match := _VERSION.fullmatch(text.strip())):
        try:
            return Version.parse(_numbers(match) + match["suffix"], optional_minor_and_patch=True)
        except ValueError:
            pass
    raise ManifestError(
        f"{text[:_MAX_LENGTH]!r} is not a version",
        code="BAD_VERSION",
        hint="Write one to three numbers, such as 1.12 or 1.12.3, and a prerelease as 2.0.0-rc.1.",
    )


def parse_model_version(text: str) -> Version:
    """A version, or `latest`, which stands above all others and matches only `latest` and `*`."""
    return _UNNUMBERED if text.strip().lower() == LATEST else parse_version(text)


@lru_cache(maxsize=4096)
def parse_range(text: str) -> Range:
    """npm's grammar, with `latest`, commas, `!=`, and the spellings `==`, `=>`, `=<` and `~>`."""
    if text.strip().lower() == LATEST:
        return parse_range("*")
    try:
        if len(text) > _MAX_LENGTH:
            raise ValueError(f"it is longer than {_MAX_LENGTH} characters")
        intervals = tuple(_interval(part) for part in text.split("||"))
    except ValueError as error:
        raise ManifestError(
            f"{text[:_MAX_LENGTH]!r} is not a version range: {error}",
            code="BAD_RANGE",
            hint="Write it as in npm: 1.12.3, 1.12, ^1.12, ~1.12, '>=1.2 <2' or latest.",
        ) from None
    # npm drops every other alternative beside one that has no bounds.
    return Range((_Interval(()),) if _Interval(()) in intervals else intervals)


def _interval(text: str) -> _Interval:
    words = re.sub(r"(?<=[<>=~^])\s+(?=[^<>=~^\s])", "", text).replace(",", " ").split()
    if not words:
        raise ValueError("it is empty, or one side of `||` is")
    if len(words) == 3 and words[1] == "-":
        words = [f">={words[0]}", f"<={words[2]}"]
    bounds: list[_Bound] = []
    holes = []
    for word in words:
        term = _TERM.fullmatch(word)
        if not term:
            raise ValueError(f"{word!r} is not a version with an optional operator before it")
        if term["operator"] == "!=":
            holes.append(_expand("", term))
        else:
            bounds += _expand(_ALIASES.get(term["operator"], term["operator"]), term)
    return _Interval(tuple(bounds), tuple(holes))


def _expand(sign: str, term: re.Match[str]) -> tuple[_Bound, ...]:
    """The plain comparisons that one term stands for."""
    numbers = _numbers(term)
    if term["suffix"]:
        numbers += ".0" * (2 - numbers.count("."))
    try:
        comparators = nodesemver.make_range(sign + numbers + term["suffix"], loose=False).set[0]
    except ValueError:
        raise ValueError(f"{term[0]!r} has a malformed prerelease or build suffix") from None
    is_literal = sign == "<" and numbers.count(".") == 2 and numbers.replace(".", "").isdigit()
    bounds = []
    for comparator in comparators:
        if comparator.value in ("", ">=0.0.0"):
            continue
        version = Version.parse(comparator.semver.version)
        if comparator.operator == "<" and not is_literal:
            # As in npm, `<2` also keeps out the prereleases of 2.0.0.
            version = version.replace(prerelease="0")
        bounds.append((comparator.operator.removeprefix("="), version))
    return tuple(bounds)


def _numbers(match: re.Match[str]) -> str:
    # Calendar versions such as 24.01 have leading zeros, which semver forbids.
    return _LEADING_ZEROS.sub("", match["numbers"])


def _within(version: Version, bounds: tuple[_Bound, ...]) -> bool:
    return all(_COMPARISONS[sign](version, bound) for sign, bound in bounds)


def _spell(interval: _Interval) -> str:
    def join(bounds: tuple[_Bound, ...]) -> str:
        return " ".join(sorted({f"{sign}{bound}" for sign, bound in bounds})) or "*"

    return " ".join([join(interval.bounds), *sorted(f"!({join(hole)})" for hole in interval.holes)])

"""Which known word an unknown one was meant to be."""

from collections.abc import Collection
from difflib import get_close_matches

_LONGEST_WORD = 64


def near_miss(word: str, known: Collection[str]) -> str | None:
    """The known word that this one misspells, if it is close enough to be sure."""
    if close := closest(word, known, 0.78):
        return close
    word = _fold(word)
    stem = word.partition("_")[0]
    for candidate in known:
        parts = candidate.split("_")
        same_stem = len(parts) > 1 and len(stem) > 4 and stem == parts[0]
        if same_stem or (len(word) > 4 and word == parts[-1]) or sorted(word) == sorted(candidate):
            return candidate
    return None


def closest(word: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    folded = {_fold(candidate): candidate for candidate in known}
    matches = get_close_matches(_fold(word), folded, 1, cutoff)
    return folded[matches[0]] if matches else None


def listed(words: Collection[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _fold(word: str) -> str:
    return word[:_LONGEST_WORD].strip().lower().replace("-", "_").replace(" ", "_")

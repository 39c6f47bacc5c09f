"""The terms of a query's intent, and their weights. They are a part of the bundle's format, and need only NumPy."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby, pairwise

import numpy as np

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


def query_terms(text: str) -> list[str]:
    """Case is folded. A script without spaces gives each pair of neighbouring characters."""
    words = []
    for kind, characters in groupby(unicodedata.normalize("NFKC", text).casefold(), _kind):
        stretch = "".join(characters)
        if kind == "unspaced" and len(stretch) > 1:
            words += [first + second for first, second in pairwise(stretch)]
        elif kind != "gap":
            words.append(stretch)
    return words


def tf_idf(terms: Iterable[str], numbers: Mapping[str, int], idf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the known terms, and their weights, of length 1."""
    counts = Counter(numbers[term] for term in terms if term in numbers)
    known = np.array(list(counts), int)
    weights = np.array(list(counts.values()), float) * idf[known]
    return known, weights / (np.linalg.norm(weights) or 1)


def _kind(character: str) -> str:
    if unicodedata.category(character)[0] not in "LMN":
        return "gap"
    if not character.isascii() and unicodedata.name(character, "").startswith(_UNSPACED):
        return "unspaced"
    return "word"

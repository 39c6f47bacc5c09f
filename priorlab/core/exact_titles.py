"""A query that spells a title wants that document. A bundle is served with this, so it needs only NumPy."""

import hashlib
import re
import unicodedata

import numpy as np

TITLE = "exact title"  # the name of this term of a score
_SYMBOLS = "#%+"  # beside currencies. Other signs, such as those between the parts of a title, are seldom typed


def title_key(text: str) -> int:
    """The same for a title and for a query that spells it, in any case and punctuation; 0 for no words.

    Marks and some signs count: a Hindi vowel sign makes another word, and so do the signs of C# and C++.
    """
    return _key(" ".join(_folded(text).replace("i\u0307", "i").translate(_WORD_CHARACTERS).split()))


def older_title_key(text: str) -> int:
    """What a bundle of version 2 holds."""
    return _key(" ".join(re.findall(r"\w+", _folded(text))))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _key(words: str) -> int:
    return int.from_bytes(hashlib.blake2b(words.encode(), digest_size=8).digest(), "little") if words else 0


class _WordCharacters(dict[int, str]):
    """A table for `str.translate` that makes a space of every other character."""

    def __missing__(self, point: int) -> str:
        character, category = chr(point), unicodedata.category(chr(point))
        is_kept = category[0] in "LMN" or category == "Sc" or character in _SYMBOLS
        self[point] = character if is_kept else " "
        return self[point]


# Apostrophes are often not typed, and case folding cannot know that a Turkish I has no dot.
_WORD_CHARACTERS = _WordCharacters({ord("'"): "", 0x2019: "", 0x131: "i"})


def title_lift(scores: np.ndarray, has_title: np.ndarray) -> np.ndarray:
    """What puts one query's best hit of that title first. Among namesakes the priors still decide."""
    lift, best = np.zeros(len(scores)), int(np.where(has_title, scores, -np.inf).argmax())
    rival = scores[~has_title].max(initial=-np.inf)
    if has_title[best] and -np.inf < scores[best] <= rival:
        lift[best] = rival - scores[best] + 1e-6 * max(1.0, abs(rival))
    return lift

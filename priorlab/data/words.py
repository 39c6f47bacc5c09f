"""The one definition of a word, from Unicode's word-break properties (UAX #29).

Letters and digits join into a word, with their marks. A letter that Unicode joins to no other, as in Chinese or Thai,
is a word by itself. So is an emoji, and a Korean syllable, since particles are written on to their noun.
"""

import unicodedata
from itertools import pairwise

import polars as pl
import regex

_MARK = r"\p{Word_Break=Extend}\p{Word_Break=ZWJ}\xad"
_DIGIT = r"\p{Word_Break=Numeric}"
_JOINING = rf"[[\p{{Word_Break=ALetter}}\p{{Word_Break=Hebrew_Letter}}{_DIGIT}\p{{No}}\p{{Pc}}]--\p{{Hangul}}]"
_LETTERS = rf"{_JOINING}[{_JOINING}{_MARK}]*"
# An apostrophe or a decimal mark stays inside its word, and the signs of C++ and C# at its end.
_SPACED = rf"{_DIGIT}+(?:[.,]{_DIGIT}+)+|{_LETTERS}(?:['\u2019]{_LETTERS})*(?:\+\+|[+#])?"
_UNSPACED = rf"[[\p{{L}}\p{{Emoji_Presentation}}]--{_JOINING}][{_MARK}]*"
_CHARACTER = regex.compile(_UNSPACED, regex.V1)


def count_words(texts: pl.Series) -> pl.Series:
    """A text of signs alone counts as one word, so that only an empty one has none."""
    counts = texts.str.count_matches(f"{_SPACED}|{_UNSPACED}")
    return counts.clip(lower_bound=(texts.str.len_bytes() > 0).cast(pl.UInt32)).cast(pl.Int32)


def stretches_of(texts: list[str]) -> pl.Series:
    """Each text's list of words as they are written, in which neighbouring unspaced characters stay together."""
    whole = [text.encode(errors="replace").decode() if not text.isascii() else text for text in texts]
    return pl.Series(whole, dtype=pl.String).str.extract_all(f"{_SPACED}|(?:{_UNSPACED})+")


def folded(stretch: str) -> str:
    """Without its case, its soft hyphens, and the forms that only a font tells apart."""
    if stretch.isascii():
        return stretch.lower()
    return unicodedata.normalize("NFKC", stretch).casefold().replace("\xad", "").replace("\u2019", "'")


def unspaced_characters(stretch: str) -> list[str]:
    """Each with its marks. A word of a script with spaces has none."""
    return [] if stretch.isascii() else _CHARACTER.findall(stretch)


def pairs_of(characters: list[str]) -> list[str]:
    """They stand in for the words of a script without spaces."""
    return [first + second for first, second in pairwise(characters)] or characters

"""BM25's tokens, in any script."""

import unicodedata
from itertools import pairwise
from typing import Literal

import regex

Tokenizer = Literal["unicode", "v1"]
# For bm25s, after `prepared`. In ASCII the two are the same: two or more letters, digits or underscores.
PATTERNS = {"unicode": r"[\w\x80-\U0010ffff]{2,}|[^\x00-\x7f]", "v1": r"(?u)\b\w\w+\b"}
_UNSPACED = r"[\w&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}]]"
# Unicode's word characters, among which are combining marks and joiners. A soft hyphen breaks no word.
_STRETCH = regex.compile(rf"((?:{_UNSPACED}\p{{M}}*)+)|[[\w\xad]--{_UNSPACED}]+", regex.V1)
_CHARACTER, _ALONE = regex.compile(r"\X"), regex.compile(r"[\p{Han}\p{Hangul}]")


def prepared(text: str, tokenizer: Tokenizer) -> str:
    """Text that is not ASCII becomes its tokens, with a space between."""
    if text.isascii():
        return text
    if tokenizer == "v1":
        return unicodedata.normalize("NFC", text)  # a combining accent would split its word
    return " ".join(piece if piece.isascii() else " ".join(_tokens(piece)) for piece in text.split())


def _tokens(piece: str) -> list[str]:
    tokens: list[str] = []
    for found in _STRETCH.finditer(piece):
        stretch = unicodedata.normalize("NFKC", found[0].replace("\xad", "")).casefold()
        if found[1]:
            characters = _CHARACTER.findall(stretch)
            tokens += [first + second for first, second in pairwise(characters)] or characters
            if len(characters) > 1:  # one Han character is often a word
                tokens += filter(_ALONE.match, characters)
        elif len(stretch) > 1 or _ALONE.match(stretch):
            tokens.append(stretch)
    return tokens

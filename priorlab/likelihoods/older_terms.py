"""The terms of the tokenizers `unicode` and `v1`. Stored runs were fitted to their scores, and keep them."""

import unicodedata
from itertools import chain

import bm25s
import numpy as np
import regex
import Stemmer
from scipy import sparse

from priorlab.data.words import pairs_of
from priorlab.likelihoods.terms import TermCounts

# For bm25s, after `_prepared`. In ASCII the two are the same: two or more letters, digits or underscores.
_PATTERNS = {"unicode": r"[\w\x80-\U0010ffff]{2,}|[^\x00-\x7f]", "v1": r"(?u)\b\w\w+\b"}
_UNSPACED = r"[\w&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}]]"
# Unicode's word characters, among which are combining marks and joiners. A soft hyphen breaks no word.
_STRETCH = regex.compile(rf"((?:{_UNSPACED}\p{{M}}*)+)|[[\w\xad]--{_UNSPACED}]+", regex.V1)
_CHARACTER, _ALONE = regex.compile(r"\X"), regex.compile(r"[\p{Han}\p{Hangul}]")


class OlderAnalyzer:
    def __init__(self, tokenizer: str, stemmer: str | None, stopwords: list[str]) -> None:
        self.tokenizer, self.stemmer, self.stopwords = tokenizer, stemmer, stopwords

    def count(self, texts: list[str], are_queries: bool = False) -> TermCounts:
        ids, vocabulary = bm25s.tokenize(
            [_prepared(text, self.tokenizer) for text in texts],
            token_pattern=_PATTERNS[self.tokenizer],
            stopwords=self.stopwords,
            stemmer=Stemmer.Stemmer(self.stemmer) if self.stemmer else None,
            show_progress=False,
            allow_empty=True,
        )
        lengths = np.fromiter(map(len, ids), np.int32)
        places = np.repeat(np.arange(len(ids)), lengths), np.fromiter(chain(*ids), np.int32)
        counts = sparse.csr_array((np.ones(lengths.sum(), np.float32), places), (len(ids), len(vocabulary)))
        return TermCounts(sorted(vocabulary, key=vocabulary.get), counts, lengths)


def _prepared(text: str, tokenizer: str) -> str:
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
            tokens += pairs_of(characters)
            if len(characters) > 1:  # one Han character is often a word
                tokens += filter(_ALONE.match, characters)
        elif len(stretch) > 1 or _ALONE.match(stretch):
            tokens.append(stretch)
    return tokens

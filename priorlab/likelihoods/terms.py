"""BM25's terms: the forms under which each word is indexed and searched."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import polars as pl
import regex
import Stemmer
from anyascii import anyascii
from scipy import sparse

from priorlab.data.words import folded, pairs_of, stretches_of, unspaced_characters

_MEANS_ALONE = regex.compile(r"[\p{Ideographic}\p{Hangul}\p{Emoji_Presentation}]")
_LATIN, _CASELESS, _GRAPHEME = regex.compile(r"\p{Latin}"), regex.compile(r"\p{Lo}"), regex.compile(r"\X")
# A mark that is a part of its syllable, such as a Hindi vowel sign, makes another word. Any other may be left out.
_ACCENT = regex.compile(r"\p{Cf}|[\p{Mn}&&\p{Indic_Syllabic_Category=Other}]", regex.V1)
# What a word of one character counts for in a query. Even a stopword must tell vitamin A from vitamin D.
_ONE_CHARACTER, _ONE_CHARACTER_STOPWORD = 0.5, 0.02
_PIECE = 3  # letters


@dataclass(frozen=True)
class TermCounts:
    """Of some texts."""

    terms: list[str]
    counts: sparse.csr_array  # [texts, terms]
    lengths: np.ndarray  # of each text, in words, without stopwords and words of one character


class Analyzer:
    def __init__(self, stemmer: str | None, stopwords: list[str]) -> None:
        self.stemmer, self.stopwords = stemmer, set(map(folded, stopwords))

    def count(self, texts: list[str], are_queries: bool = False) -> TermCounts:
        """In a query, a word's terms share a count of 1, so that a word with several does not count for more."""
        stretches = stretches_of(texts)
        written = stretches.explode().drop_nulls()
        distinct = written.unique().sort()
        starts = np.append(0, stretches.list.len().to_numpy().cumsum(dtype=np.int64))
        numbers = written.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32)
        by_text = sparse.csr_array((np.ones(len(numbers), np.float32), numbers, starts), (len(texts), len(distinct)))

        stemmer = Stemmer.Stemmer(self.stemmer, 0) if self.stemmer else None
        vocabulary: dict[str, int] = {}
        places, terms, shares, lengths = [], [], [], []
        for place, stretch in enumerate(distinct):
            words = self._words_of(folded(stretch), stemmer)
            lengths.append(0 if _is_one_character(stretch) else len(words))
            for word in words:
                for term, share in word.items():
                    places.append(place)
                    terms.append(vocabulary.setdefault(term, len(vocabulary)))
                    shares.append(share if are_queries else 1)
        by_stretch = sparse.csr_array((np.array(shares, np.float32), (places, terms)), (len(distinct), len(vocabulary)))
        return TermCounts(list(vocabulary), by_text @ by_stretch, by_text @ np.array(lengths, np.float32))

    def _words_of(self, stretch: str, stemmer: Stemmer.Stemmer | None) -> list[dict[str, float]]:
        """Each word's terms, with their shares."""
        if characters := unspaced_characters(stretch):
            singles = filter(_MEANS_ALONE.match, characters) if len(characters) > 1 else ()
            return [{term: 1.0} for term in (*pairs_of(characters), *singles)]
        if _is_one_character(stretch):
            return [{stretch: _ONE_CHARACTER_STOPWORD if stretch in self.stopwords else _ONE_CHARACTER}]
        # The single letters of "l'hôtel" and "patient's" are no words.
        words = [word for word in stretch.split("'") if len(word) > 1] or [stretch]
        return [_terms_of(word, stemmer) for word in words if word not in self.stopwords]


def _is_one_character(stretch: str) -> bool:
    return len(stretch) == 1 and stretch.isascii()


def _terms_of(word: str, stemmer: Stemmer.Stemmer | None) -> dict[str, float]:
    """The word as it is written, and as people type it: without its accents, or the signs at its end."""
    if word.isascii() and word.isalnum():
        return {stemmer.stemWord(word) if stemmer else word: 1.0}
    bare = _without_accents(word.rstrip("+#")) or word
    forms = [word, bare]
    if stemmer:
        forms = stemmer.stemWords(forms)
    # Scripts without case, such as Arabic and Tamil, write articles and particles on to a word.
    letters = _GRAPHEME.findall(bare) if _CASELESS.match(bare) else []
    forms += ["".join(letters[start : start + _PIECE]) for start in range(len(letters) - _PIECE + 1)]
    distinct = dict.fromkeys(forms)
    return dict.fromkeys(distinct, 1 / len(distinct))


def _without_accents(word: str) -> str:
    if _LATIN.match(word):
        return anyascii(word).lower()  # which also knows letters such as ø and ł, that Unicode does not take apart
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word)))

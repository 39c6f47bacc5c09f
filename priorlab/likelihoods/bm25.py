"""BM25, on Lucene's scale or Terrier's."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import bm25s
import numpy as np
import Stemmer
from pydantic import Field, NonNegativeFloat
from scipy import sparse

from priorlab.core.arrays import find
from priorlab.core.candidates import Candidates
from priorlab.core.console import progress
from priorlab.core.errors import SettingError
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.likelihoods.postings import Postings, write_postings
from priorlab.likelihoods.tokens import PATTERNS, Tokenizer, prepared
from priorlab.storage.arrays import save_array
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import text_keys

_BATCH = 20_000
_TERRIER_K3 = 8


class BM25(Likelihood):
    """With `match_all`, a document with none of the query's terms is a candidate too, scoring 0.

    `tokenizer: v1` knows only scripts with spaces.
    """

    needs_curve = False
    heeds_time = True

    def __init__(
        self,
        k1: NonNegativeFloat = 1.2,
        b: Annotated[float, Field(ge=0, le=1)] = 0.75,
        scale: Literal["lucene", "terrier"] = "lucene",
        stemmer: str | None = "english",
        stopwords: str | list[str] | None = "english",
        match_all: bool = False,
        tokenizer: Tokenizer = "unicode",
    ) -> None:
        self.k1, self.b, self.scale, self.match_all = k1, b, scale, match_all
        self.stemmer, self.stopwords, self.tokenizer = stemmer, stopwords, tokenizer
        if stemmer and stemmer not in Stemmer.algorithms():
            raise SettingError(("stemmer",), f"the choices are null and {', '.join(Stemmer.algorithms())}")
        try:
            self._tokenize([])
        except ValueError as error:
            raise SettingError(("stopwords",), str(error)) from None

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        self._opened: tuple[Postings, np.ndarray] | None = None

    def check(self, queries: Queries) -> None:
        self.corpus.require_text("BM25")
        queries.require_text("BM25")

    @property
    def fingerprint(self) -> Any:
        return self.spec()

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        postings, _ = self._index()
        return postings.search(self._weigh(queries), queries.context.times, depth, boost, self.match_all)

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        postings, _ = self._index()
        return postings.score(self._weigh(queries), rows)

    def calls(self, lengths: np.ndarray) -> np.ndarray:
        return np.zeros_like(lengths)

    def _tokenize(self, texts: list[str]) -> Any:
        stemmer = Stemmer.Stemmer(self.stemmer) if self.stemmer else None
        stopwords = self.stopwords or []
        texts, pattern = [prepared(text, self.tokenizer) for text in texts], PATTERNS[self.tokenizer]
        return bm25s.tokenize(
            texts, token_pattern=pattern, stopwords=stopwords, stemmer=stemmer, show_progress=False, allow_empty=True
        )

    def _index(self) -> tuple[Postings, np.ndarray]:
        """The postings, and [2, terms]: the terms' keys in order, and their numbers."""
        if self._opened is None:
            key = ["bm25", self.corpus.fingerprint, self.k1, self.b, self.stemmer, self.stopwords, self.tokenizer]
            folder = cached_folder("indexes", key, self._write_index)
            self._opened = Postings(folder, self.corpus.visible_from), np.load(folder / "terms.npy")
        return self._opened

    def _write_index(self, folder: Path) -> None:
        vocabulary: dict[str, int] = {}
        lengths = np.zeros(len(self.corpus), np.float32)
        mean_length = 0.0

        def counts() -> Iterator[sparse.csr_array]:
            nonlocal mean_length
            batch_count = math.ceil(len(self.corpus) / _BATCH)
            batches = progress(self.corpus.text_batches(_BATCH), "Indexing", batch_count)
            for number, texts in enumerate(batches):
                ids, local = self._tokenize(texts)
                numbers = np.zeros(len(local), np.int32)
                numbers[list(local.values())] = [vocabulary.setdefault(term, len(vocabulary)) for term in local]
                sizes = np.fromiter(map(len, ids), np.int32)
                lengths[number * _BATCH :][: len(texts)] = sizes
                places = np.repeat(np.arange(len(ids)), sizes), numbers[np.fromiter(chain(*ids), np.int32)]
                yield sparse.csr_array((np.ones(sizes.sum(), np.float32), places), (len(ids), len(vocabulary) + 1))
            mean_length = float(lengths.mean(dtype=float))

        def saturation(rows: np.ndarray, frequency: np.ndarray) -> np.ndarray:
            return frequency / (frequency + self.k1 * (1 - self.b + self.b * lengths[rows] / mean_length))

        write_postings(folder, counts(), saturation)
        keys = text_keys(vocabulary)
        save_array(folder / "terms.npy", np.stack([np.sort(keys), np.argsort(keys)]))

    def _weigh(self, queries: Queries) -> sparse.csr_array:
        """[queries, terms]: all of a term's score but its saturation in the document."""
        postings, (keys, numbers) = self._index()
        ids, local = self._tokenize(queries.texts)
        term_of = {number: term for term, number in local.items()}
        # In the terms' own order, so that a query's sum does not depend on the other queries.
        counted = [sorted(Counter(term_of[number] for number in query).items()) for query in ids]
        query = np.repeat(np.arange(len(ids)), [len(terms) for terms in counted])
        place = find(keys, text_keys(term for term, _ in chain(*counted)))
        repeats = np.array([count for _, count in chain(*counted)], float)
        most = np.array([max((count for _, count in terms), default=1) for terms in counted])[query]
        is_indexed = place >= 0
        query, repeats, most = query[is_indexed], repeats[is_indexed], most[is_indexed]
        terms = numbers[place[is_indexed]]
        frequency = postings.starts[terms + 1] - postings.starts[terms]
        odds = (len(self.corpus) - frequency + 0.5) / (frequency + 0.5)
        if self.scale == "lucene":
            weights = repeats * np.log1p(odds)
        else:
            query_tf = repeats / most
            weights = np.log2(odds) * (self.k1 + 1) * (_TERRIER_K3 + 1) * query_tf / (_TERRIER_K3 + query_tf)
        pointers = np.searchsorted(query, np.arange(len(ids) + 1))
        return sparse.csr_array((weights, terms, pointers), (len(ids), len(postings.starts)))

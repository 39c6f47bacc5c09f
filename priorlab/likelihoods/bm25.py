"""BM25, on Lucene's scale or Terrier's."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import Stemmer
from bm25s.tokenization import _infer_stopwords
from pydantic import Field, NonNegativeFloat
from scipy import sparse

from priorlab.core.arrays import find
from priorlab.core.candidates import Candidates
from priorlab.core.console import notice, progress
from priorlab.core.errors import SettingError, some
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.likelihoods.older_terms import OlderAnalyzer
from priorlab.likelihoods.postings import Postings, write_postings
from priorlab.likelihoods.terms import Analyzer
from priorlab.storage.arrays import save_array
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import text_keys

_BATCH = 20_000
_TERRIER_K3 = 8


class BM25(Likelihood):
    """With `match_all`, a document with none of the query's terms is a candidate too, scoring 0.

    The paper's γ = 1 is on the `terrier` scale. The same weight is about 0.31 on the `lucene` scale. The tokenizers
    `unicode` and `v1` are for runs of earlier releases. They drop words of one character, and keep accents.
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
        tokenizer: Literal["words", "unicode", "v1"] = "words",
    ) -> None:
        self.k1, self.b, self.scale, self.match_all = k1, b, scale, match_all
        self.stemmer, self.stopwords, self.tokenizer = stemmer, stopwords, tokenizer
        if stemmer and stemmer not in Stemmer.algorithms():
            raise SettingError(("stemmer",), f"the choices are null and {', '.join(Stemmer.algorithms())}")
        try:
            listed = list(_infer_stopwords(stopwords or []))
        except ValueError as error:
            raise SettingError(("stopwords",), str(error)) from None
        self.analyzer: Analyzer | OlderAnalyzer
        if tokenizer != "words":
            self.analyzer = OlderAnalyzer(tokenizer, stemmer, listed)
        elif stopwords in ("english", "en"):  # Lucene's list lacks the I of "how do I"
            self.analyzer = Analyzer(stemmer, [*listed, "i"])
        else:
            self.analyzer = Analyzer(stemmer, listed)

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        self._opened: tuple[Postings, np.ndarray] | None = None

    def check(self, queries: Queries) -> None:
        self.corpus.require_text("BM25")
        queries.require_text("BM25")
        terms = self.analyzer.count(queries.texts).counts.sum(1)
        if empty := [text for text, count in zip(queries.texts, terms, strict=True) if text and not count]:
            notice(
                f"{len(empty):,} queries have only stopwords and signs, so BM25 finds nothing for them: {some(empty)}. "
                "To search for stopwords, train with --likelihood.stopwords null"
            )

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
                found = self.analyzer.count(texts)
                numbers = np.array([vocabulary.setdefault(term, len(vocabulary)) for term in found.terms], np.int32)
                lengths[number * _BATCH :][: len(texts)] = found.lengths
                arrays = found.counts.data, numbers[found.counts.indices], found.counts.indptr
                yield sparse.csr_array(arrays, (len(texts), len(vocabulary) + 1))
            mean_length = float(lengths.mean(dtype=float)) or 1.0

        def saturation(rows: np.ndarray, frequency: np.ndarray) -> np.ndarray:
            return frequency / (frequency + self.k1 * (1 - self.b + self.b * lengths[rows] / mean_length))

        write_postings(folder, counts(), saturation)
        keys = text_keys(vocabulary)
        save_array(folder / "terms.npy", np.stack([np.sort(keys), np.argsort(keys)]))

    def _weigh(self, queries: Queries) -> sparse.csr_array:
        """[queries, terms]: all of a term's score but its saturation in the document."""
        postings, (keys, numbers) = self._index()
        found = self.analyzer.count(queries.texts, are_queries=True)
        # In the terms' own order, so that a query's sum does not depend on the other queries.
        by_term = sorted(range(len(found.terms)), key=found.terms.__getitem__)
        counts = found.counts[:, by_term].sorted_indices().tocoo()
        query, repeats = counts.row, counts.data.astype(float)
        place = find(keys, text_keys(found.terms)[by_term])[counts.col]
        most = np.ones(len(queries))
        np.maximum.at(most, query, repeats)
        is_indexed = place >= 0
        query, repeats, most = query[is_indexed], repeats[is_indexed], most[query[is_indexed]]
        terms = numbers[place[is_indexed]]
        frequency = postings.starts[terms + 1] - postings.starts[terms]
        odds = (len(self.corpus) - frequency + 0.5) / (frequency + 0.5)
        if self.scale == "lucene":
            weights = repeats * np.log1p(odds)
        else:
            query_tf = repeats / most
            weights = np.log2(odds) * (self.k1 + 1) * (_TERRIER_K3 + 1) * query_tf / (_TERRIER_K3 + query_tf)
        pointers = np.searchsorted(query, np.arange(len(queries) + 1))
        return sparse.csr_array((weights, terms, pointers), (len(queries), len(postings.starts)))

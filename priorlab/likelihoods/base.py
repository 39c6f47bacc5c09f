"""What a likelihood is: a frozen scorer of (query, document) pairs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import query_chunks
from priorlab.core.candidates import Candidates, order
from priorlab.core.component import Component
from priorlab.core.console import progress
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.metrics.judgments import Judgments
from priorlab.storage.cache import cached_folder


@dataclass(frozen=True, eq=False)
class Boost:
    """What priors add to each document of the corpus, in the likelihood's units. -inf removes a document."""

    values: np.ndarray  # [documents] float64

    @cached_property
    def highest(self) -> float:
        return float(self.values.max(initial=np.finfo(np.float32).min))

    @cached_property
    def ceilings(self) -> tuple[np.ndarray, np.ndarray]:
        """A byte for each document, and the upper bounds that the bytes stand for. Bytes stay in the CPU's cache."""
        lowest = self.values.min(initial=self.highest, where=self.values > -np.inf)
        step = (self.highest - lowest) / 254 or 1.0
        levels = ((self.values - lowest) / step + 1.5).clip(0, 255)  # half a step to spare, against rounding
        return levels.astype(np.uint8), lowest + step * np.arange(256)

    def select(self, candidates: Candidates, depth: int) -> Candidates:
        """The best by score plus boost. They keep their own scores."""
        total = candidates.scores + self.values[candidates.rows]
        best = order(total, candidates.rows, depth)
        return candidates.take(best).keep(np.take_along_axis(total, best, 1) > -np.inf)


class Likelihood(Component):
    """A first stage implements `retrieve`, a re-ranker `score`; some do both."""

    _seam = "likelihood"
    only_known_queries = ""  # why it cannot answer a new query, if it cannot
    needs_curve = True  # false where its scores are known to be like log-odds, as BM25's and logits are
    is_tied_to_data = False  # whether it means nothing on another collection
    heeds_time = False  # whether it is known to retrieve only documents from before each query's time
    caveat = ""  # what a verdict must say of any figure over it
    lower_is_better: bool | None = None  # None unless the user or the labels have settled it

    def bind(self, collection: Collection) -> None:
        """Take the documents to work on. No model runs, and no index is built, here."""
        self.corpus = collection.corpus

    def check(self, queries: Queries) -> None:
        """Raise now whatever would stop this likelihood from serving these queries."""

    @property
    def display_name(self) -> str:
        """What a table of results calls it."""
        return type(self).__name__

    @property
    def fingerprint(self) -> Any:
        """JSON that changes whenever the scores would, given the same data. None turns the cache off."""
        return None

    def orient(self, queries: Queries, judgments: Judgments) -> None:
        """Find out from these labels whether its lower scores are the better ones, if they may be."""

    def documents(self) -> pl.Series:
        """Ids that it may return although the corpus lacks them."""
        return pl.Series(dtype=pl.String)

    def query_ids(self) -> pl.Series:
        """Those of the queries that it has answers for, if it has a fixed list."""
        return pl.Series(dtype=pl.String)

    def encoder_settings(self) -> dict[str, Any]:
        """Those of its sentence encoder, if it has one."""
        return {}

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        """The top documents from before each query's time, chosen by score plus boost, with their scores."""
        raise PriorlabError(f"{self.spec()['type']} cannot search a corpus; use it in a rerank stage")

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        """A score for each of [queries, depth] rows. What it gives for padding is ignored."""
        raise PriorlabError(f"{self.spec()['type']} cannot re-rank; use it as the first stage")

    def calls(self, lengths: np.ndarray) -> np.ndarray:
        """The model calls that `score` needs for lists of these lengths, were nothing cached."""
        return lengths

    def take_notes(self) -> list[str]:
        """What it has to report on its work since this was last called."""
        return []

    def candidates(self, queries: Queries, depth: int) -> Candidates:
        """`retrieve`, through the cache. The arrays are mapped from disk."""
        if self.fingerprint is None or not len(queries):
            return self.retrieve(queries, depth)
        shape = (len(queries), max(1, min(depth, len(self.corpus))))

        def write(folder: Path) -> None:
            with (folder / "rows").open("wb") as rows, (folder / "scores").open("wb") as scores:
                for chunk in progress(query_chunks(shape), "Retrieving"):
                    found = self.retrieve(queries[np.arange(chunk.start, chunk.stop)], depth)
                    gap = ((0, 0), (0, shape[1] - found.depth))
                    rows.write(np.pad(found.rows.astype(np.int32), gap, constant_values=-1).tobytes())
                    scores.write(np.pad(found.scores.astype(float), gap, constant_values=-np.inf).tobytes())

        key = [self.fingerprint, self.corpus.fingerprint, queries.fingerprint, depth]
        folder = cached_folder("candidates", key, write)
        rows, scores = (np.memmap(folder / n, t, "c", shape=shape) for n, t in (("rows", "i4"), ("scores", "f8")))
        width = max(1, int((rows.max(0) >= 0).sum()))
        return Candidates(np.asarray(rows)[:, :width], np.asarray(scores)[:, :width])


class Flat(Likelihood):
    """No query: every document scores 0, and the priors alone rank."""

    needs_curve = False
    heeds_time = True

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        found = Candidates.empty(len(queries), min(depth, len(self.corpus)))
        values = boost.values if boost else np.zeros(len(self.corpus))
        for query, time in enumerate(queries.context.times):
            rows = np.flatnonzero((self.corpus.visible_from < time) & (values > -np.inf))
            best = rows[order(values[rows][None], rows[None], depth)[0]]
            found.rows[query, : len(best)], found.scores[query, : len(best)] = best, 0
        return found.ranked()

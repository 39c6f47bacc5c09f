"""Each query's judged documents as its candidates, for training a text prior."""

from typing import Any

import numpy as np
import polars as pl
from pydantic import NonNegativeInt

from priorlab.core.candidates import Candidates
from priorlab.core.component import build
from priorlab.core.console import notice
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.likelihoods.base import Boost, Likelihood

_MINED = 10


class Judged(Likelihood):
    """`scorer` scores them, and its top `mined` documents are added as negatives.

    By default none are mined, unless the judgments are all positive, as MS MARCO's are.
    """

    only_known_queries = (
        "this run's candidates come from judgments; to search, run: priorlab train --from RUN --likelihood bm25"
    )
    is_tied_to_data = True
    caveat = "The candidates come from the judgments, so these figures do not measure retrieval."

    def __init__(self, scorer: Any = "bm25", mined: NonNegativeInt | None = None) -> None:
        self.scorer, self.mined = build(scorer, Likelihood), mined
        self.needs_curve = self.scorer.needs_curve
        self.pin(scorer=self.scorer)

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        self.scorer.bind(collection)
        self.qrels = collection.qrels
        if self.mined is None:
            trained = self.qrels.filter(split="train") if "train" in collection.splits else self.qrels
            self.mined = 0 if (trained["grade"] <= 0).any() else _MINED
            self.pin(mined=self.mined)
            if self.mined:
                notice(f"the judgments have no negatives, so each query's top {_MINED} are mined for them")

    def check(self, queries: Queries) -> None:
        self.scorer.check(queries)

    def documents(self) -> pl.Series:
        return self.scorer.documents()

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        query, rows = queries.positions_of(self.qrels["query"]), self.corpus.labelled_rows_of(self.qrels["doc"])
        pairs = np.stack([query, rows])
        if self.mined:
            mined = self.scorer.candidates(queries, self.mined).rows
            pairs = np.hstack([pairs, [np.repeat(np.arange(len(mined)), mined.shape[1]), mined.ravel()]])
        query, rows = np.unique(pairs[:, (pairs >= 0).all(0)], axis=1)
        pool = Candidates.from_pairs(len(queries), query, rows, np.zeros(len(rows)))
        pool = pool.rescored(self.scorer.score(queries, pool.rows), {})
        return boost.select(pool, depth) if boost else pool.top(depth)

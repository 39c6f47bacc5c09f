"""Which documents are popular, unpopular or new."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from priorlab.data.queries import Queries
from priorlab.labels.base import Labels

_NEW_SHARE = 0.1  # of the dated documents


@dataclass(frozen=True)
class Standing:
    is_popular: np.ndarray  # by row: with more links, interactions and labels than the median document
    is_new: np.ndarray

    @classmethod
    def of(cls, labels: Labels, measured: Queries) -> "Standing":
        """The labels of the `measured` queries do not count, or each would make its own answer popular."""
        evidence, corpus = labels.collection.evidence, labels.collection.corpus
        chosen = labels.known().filter(pl.col("grade") > 0, ~pl.col("query").is_in(measured.ids.implode()))
        rows = [
            corpus.labelled_rows_of(chosen["doc"]),
            evidence.links["target"].to_numpy(),
            evidence.interactions["doc"].to_numpy(),
        ]
        met = np.concatenate(rows).astype(int)
        counts = np.bincount(met[met >= 0], minlength=len(corpus))
        if corpus.passages:
            counts = np.bincount(corpus.passages.numbers, counts)[corpus.passages.numbers]
        dates = corpus.dates[~np.isnan(corpus.dates)]
        newest = np.quantile(dates, 1 - _NEW_SHARE) if len(dates) else np.inf
        return cls(counts > (np.median(counts) if len(counts) else 0), corpus.dates > newest)

    def members(self, rows: np.ndarray, wording: str) -> dict[str, np.ndarray]:
        """Groups of queries, by one document of each, or -1. `wording` has a {} for "a popular" and the like."""
        is_known = (rows >= 0) & (rows < len(self.is_new))
        rows = np.where(is_known, rows, 0)
        groups = {"a new": self.is_new[rows]}
        if self.is_popular.any():
            groups = {"a popular": self.is_popular[rows], "an unpopular": ~self.is_popular[rows]} | groups
        return {wording.format(kind): is_known & is_in for kind, is_in in groups.items()}

"""A log's counts for some queries, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from priorlab.core.arrays import find
from priorlab.core.candidates import Candidates
from priorlab.data.corpus import Corpus
from priorlab.data.passages import Passages
from priorlab.data.queries import Queries

_WILDEST = 4.0  # standard deviations of a score


@dataclass(frozen=True)
class Shown:
    """A result is a query with a document, and a cell is a result at one rank."""

    queries: int
    query: np.ndarray  # of each result
    rows: np.ndarray
    result: np.ndarray  # of each cell
    ranks: np.ndarray
    times: np.ndarray  # how often it was shown
    clicks: np.ndarray
    reward: np.ndarray  # its clicks, each by the weight of its action
    passages: Passages | None  # if the log is of documents, and the rankings of their passages

    @classmethod
    def of(cls, counts: pl.DataFrame, queries: Queries, corpus: Corpus) -> "Shown":
        """A document outside the corpus has a row past its end."""
        counts = counts.with_columns(query=queries.positions_of(counts["query"])).filter(pl.col("query") >= 0)
        rows = corpus.labelled_rows_of(counts["doc"]).astype(np.int64)
        outside = counts["doc"].filter(rows < 0)
        rows[rows < 0] = len(corpus) - 1 + outside.rank("dense").to_numpy().astype(np.int64)
        keys, result = np.unique(counts["query"].to_numpy().astype(np.int64) << 32 | rows, return_inverse=True)
        ranks, times, clicks, reward = (counts[name].to_numpy() for name in ("position", "shown", "clicked", "reward"))
        return cls(
            len(queries), keys >> 32, keys & (2**32 - 1), result, ranks, times, clicks, reward, corpus.by_document
        )

    def as_logged(self, ranking: Candidates) -> Candidates:
        """With the rows that the log's results have."""
        return self.passages.as_leaders(ranking) if self.passages else ranking

    def by_result(self, of_cells: np.ndarray) -> np.ndarray:
        return np.bincount(self.result, of_cells, len(self.query))

    def by_query(self, of_results: np.ndarray) -> np.ndarray:
        return np.bincount(self.query, of_results, self.queries)

    def searches(self) -> np.ndarray:
        """Of each query. A search shows one result at a rank, so the fullest rank counts them."""
        cells = pl.DataFrame({"query": self.query[self.result], "rank": self.ranks, "times": self.times})
        fullest = cells.group_by("query", "rank").agg(pl.col("times").sum()).group_by("query").max()
        searches = np.zeros(self.queries)
        searches[fullest["query"].to_numpy()] = fullest["times"].to_numpy()
        return searches

    def thinned(self, most_cells: int) -> tuple["Shown", np.ndarray]:
        """Of evenly spread queries, with the places of the results that are kept."""
        is_kept = self.query % -(-len(self.result) // most_cells) == 0
        is_kept_cell = is_kept[self.result]
        cells = {name: getattr(self, name)[is_kept_cell] for name in ("ranks", "times", "clicks", "reward")}
        result = (is_kept.cumsum() - 1)[self.result[is_kept_cell]]
        kept = replace(self, query=self.query[is_kept], rows=self.rows[is_kept], result=result, **cells)
        return kept, np.flatnonzero(is_kept)


def covariates(query: np.ndarray, rows: np.ndarray, rankings: Sequence[Candidates], is_shown: np.ndarray) -> np.ndarray:
    """For some results: a 1; then of each ranking, whether it lacks them, their score, and their query's level.

    The first ranking gives their `_leads` too.
    """
    columns = [np.ones(len(query))]
    for ranking in rankings:
        scores = _scores_of(ranking, query, rows)
        is_known = np.isfinite(scores)
        if not (is_known & is_shown).any():
            continue
        top, is_top = ranking.scores[:, :10], ranking.valid[:, :10]
        levels = (np.where(is_top, top, 0).sum(1) / is_top.sum(1).clip(1))[query]
        deviation = (scores - levels)[is_known & is_shown].std() or 1
        levels_deviation = max(deviation, levels[is_shown].std())
        columns.append(np.where(is_known, (scores - levels) / deviation, 0).clip(-2 * _WILDEST, _WILDEST))
        columns.append(((levels - levels[is_shown].mean()) / levels_deviation).clip(-_WILDEST, _WILDEST))
        if ranking is rankings[0]:
            columns += _leads(ranking, query, np.where(is_known, scores, levels), deviation)
        if not is_known[is_shown].all():
            columns.append(~is_known)
    return np.column_stack(columns)


def _leads(ranking: Candidates, query: np.ndarray, scores: np.ndarray, deviation: float) -> list[np.ndarray]:
    """How far each result is ahead of its query's best other one, and how far behind it.

    A clear winner is often what was wanted, and its clicks must not be put down to its rank. Both are 0 at a tie, so
    results that nearly tie are what tells the reward of rank 1 itself.
    """
    best = np.where(ranking.valid[:, 0], ranking.scores[:, 0], 0)
    second = best if ranking.depth < 2 else np.where(ranking.valid[:, 1], ranking.scores[:, 1], best)
    ahead, behind = (scores - second[query]).clip(0) / deviation, (best[query] - scores).clip(0) / deviation
    return [np.tanh(ahead), np.tanh(behind)]


def _scores_of(ranking: Candidates, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """NaN where it does not list a result."""
    listed, column = np.nonzero(ranking.valid)
    keys, wanted = listed.astype(np.int64) << 32 | ranking.rows[listed, column], query << 32 | rows
    order = np.argsort(keys)
    return np.append(ranking.scores[listed, column][order], np.nan)[find(keys[order], wanted)]

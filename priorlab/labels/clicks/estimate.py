"""The clicks that a ranking would have had, estimated from held-out searches of the log."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.data.queries import Queries
from priorlab.labels.clicks.examination import Examination
from priorlab.labels.clicks.labels import ClickLabels, by_result
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.significance import Difference, ratio_difference

_TOP = 10


@dataclass(frozen=True)
class Counterfactual:
    """Each click counts by the looks that its result would get, over those that it had; that ratio is clipped."""

    results: pl.DataFrame  # as `by_result` gives them
    counts: pl.DataFrame
    labels: ClickLabels
    queries: Queries

    @classmethod
    def of(cls, labels: ClickLabels, queries: Queries) -> "Counterfactual":
        results = by_result(labels.held_out, labels.examination, queries, labels.collection)
        return cls(results, labels.held_out, labels, queries)

    @property
    def searches(self) -> np.ndarray:
        """Of each query."""
        searches = np.zeros(len(self.queries))
        searches[self.results["query"].to_numpy()] = self.results["searches"].to_numpy()
        return searches

    @property
    def judgments(self) -> Judgments:
        """Each result's clicks, in the place of a grade."""
        query, rows, clicks = (self.results[name].to_numpy() for name in ("query", "row", "clicked"))
        return Judgments(len(self.queries), query, rows, clicks.astype(float))

    def clicks(self, ranking: Candidates | None) -> np.ndarray:
        """Over all of each query's searches; with no ranking, those that were logged."""
        return self._clicks(ranking, self.results, self.labels.examination)

    def difference(self, ranking: Candidates, baseline: Candidates | None, among: np.ndarray) -> Difference:
        """In clicks a search. Its interval counts the queries' variance, and that of the examination curve."""
        examination, searches = self.labels.examination, self.searches[among]
        gains = (self.clicks(ranking) - self.clicks(baseline))[among]
        variance = 0.0
        for nearby in _one_deviation_away(examination):
            results = by_result(self.counts, nearby, self.queries, self.labels.collection)
            moved = (self._clicks(ranking, results, nearby) - self._clicks(baseline, results, nearby))[among]
            variance += ((moved.sum() - gains.sum()) / searches.sum()) ** 2
        return ratio_difference(gains, searches, variance)

    def never_shown(self, ranking: Candidates, among: np.ndarray) -> float:
        """The share of the top 10 that these searches never showed, and which therefore counts as never clicked."""
        grades = self.judgments.grades_of(ranking.rows[:, :_TOP])[among]
        return float(np.isnan(grades).sum() / max(1, ranking.valid[among, :_TOP].sum()))

    def _clicks(self, ranking: Candidates | None, results: pl.DataFrame, examination: Examination) -> np.ndarray:
        query, clicks = results["query"].to_numpy(), results["clicked"].to_numpy()
        if ranking is None:
            return np.bincount(query, clicks, len(self.queries))
        rows = ranking.rows[:, : len(examination.basis)]
        own, column = np.nonzero(rows >= 0)
        ranked = pl.DataFrame({"query": own, "row": rows[own, column], "look": examination.at(column + 1)})
        keys = results.select(pl.col("query", "row").cast(pl.Int64))
        looks = keys.join(ranked.cast({"row": pl.Int64}), ["query", "row"], "left", maintain_order="left")["look"]
        weights = (looks.fill_null(0) * results["searches"] / results["exposure"]).to_numpy()
        return np.bincount(query, clicks * weights.clip(max=self.labels.clip), len(self.queries))


def _one_deviation_away(examination: Examination) -> list[Examination]:
    """Along each independent direction in which the learned curve is unsure."""
    if not examination.covariance.any():
        return []
    directions = np.linalg.cholesky(examination.covariance).T
    return [replace(examination, slopes=examination.slopes + direction) for direction in directions]

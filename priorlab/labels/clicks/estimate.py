"""The clicks that a ranking would have had, estimated from searches of the log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.labels.clicks.examination import Examination, examination_table
from priorlab.labels.yardstick import Yardstick
from priorlab.metrics.comparison import Comparison, difference_cells
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import Correction, Difference, Test, ratio_difference

METRIC = "expected clicks"
_TOP = 10
_MOSTLY_SHOWN = 0.05  # of the top 10: past this much more that is unshown, the verdict says so


@dataclass(frozen=True)
class ExpectedClicks(Measure):
    """Each result's gain, times the chance that its rank is looked at."""

    looks: tuple[float, ...] = ()

    def values(self, grades: np.ndarray, best: np.ndarray) -> np.ndarray:
        gains = self.worth(grades[..., : self.cutoff])
        return gains @ np.array(self.looks[: gains.shape[-1]])

    def best(self, query: np.ndarray, grades: np.ndarray, count: int) -> np.ndarray:
        return np.ones(count)

    def worth(self, grades: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(grades), grades, 0)


@dataclass(frozen=True)
class _ClickComparison(Comparison):
    """Its test also counts the doubt about the examination curve."""

    known: dict[str, dict[str, Difference]] = field(default_factory=dict)

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        return self.known


@dataclass(frozen=True, kw_only=True)
class ClickEstimate(Yardstick):
    """A result's gain is its clicks over its looks, scaled so that a mean over queries is one over searches."""

    counts: pl.DataFrame
    examination: Examination
    clip: float
    collection: Collection
    searches: np.ndarray  # of each query
    logged: np.ndarray  # each query's clicks

    @classmethod
    def of(
        cls, counts: pl.DataFrame, examination: Examination, clip: float, queries: Queries, collection: Collection
    ) -> "ClickEstimate":
        results = by_result(counts, examination, queries, collection)
        query, rows, clicks = (results[name].to_numpy() for name in ("query", "row", "clicked"))
        searches = np.zeros(len(queries))
        searches[query] = results["searches"].to_numpy()
        weights = (searches[query] / results["exposure"].to_numpy()).clip(max=clip)
        caveats = []
        if examination.is_a_guess:
            caveats.append("It assumes that rank k is looked at with chance 1/k, which the log cannot confirm.")
        return cls(
            queries,
            Judgments(len(queries), query, rows, clicks * weights / searches.mean()),
            unit="clicks",
            caveats=caveats,
            counts=counts,
            examination=examination,
            clip=clip,
            collection=collection,
            searches=searches,
            logged=np.bincount(query, clicks, len(queries)),
        )

    def measures(self, metrics: Sequence[str]) -> tuple[list[Measure], list[str]]:
        return [self._measure], []

    def compare(
        self,
        rankings: Mapping[str, Candidates],
        metrics: Sequence[str],
        test: Test = "t",
        correction: Correction = "holm",
        users: np.ndarray | None = None,
    ) -> Comparison:
        plain, everyone = super().compare(rankings, metrics), np.ones(len(self.queries), bool)
        (_, baseline), *others = rankings.items()
        known = {system: {METRIC: self._difference(ranking, baseline, everyone)} for system, ranking in others}
        before, *_, after = (self._never_shown(ranking, everyone) for ranking in rankings.values())
        if after > before + _MOSTLY_SHOWN:
            plain.caveats.append(f"The log never showed {after:.0%} of the new top 10, which counts as never clicked.")
        return _ClickComparison(plain.query_ids, plain.values, caveats=plain.caveats, known=known)

    def tables(
        self, title: str, comparison: Comparison, rankings: Mapping[str, Candidates], is_seen: np.ndarray
    ) -> list[Table]:
        groups = {"all": np.ones(len(is_seen), bool), "seen": is_seen, "new": ~is_seen}
        if is_seen.all() or not is_seen.any():
            groups = {"seen" if is_seen.any() else "new": groups["all"]}
        rows = [row for name, among in groups.items() for row in self._rows(rankings, name, among)]
        note = (
            f"A counterfactual estimate from {self.searches.sum():,.0f} searches, with weights clipped at "
            f"{self.clip:g}. The gain is over the logged ranking, and its interval is by query. A result that was "
            "never shown counts as never clicked."
        )
        clicks = Table("Expected clicks a search", rows, [note, *comparison.caveats])
        return [clicks, examination_table(self.examination)]

    @property
    def _measure(self) -> Measure:
        looks = self.examination.probabilities
        return ExpectedClicks(METRIC, METRIC, len(looks), 1, tuple(looks.tolist()))

    def _clicks(self, ranking: Candidates | None) -> np.ndarray:
        """Over all of each query's searches; with no ranking, those that were logged."""
        if ranking is None:
            return self.logged
        return self.judgments.evaluate(ranking, self._measure) * self.searches.mean()

    @cached_property
    def _nearby(self) -> list["ClickEstimate"]:
        curves = _one_deviation_away(self.examination)
        return [ClickEstimate.of(self.counts, curve, self.clip, self.queries, self.collection) for curve in curves]

    def _difference(self, ranking: Candidates, baseline: Candidates | None, among: np.ndarray) -> Difference:
        """In clicks a search. Its interval counts the queries' variance, and that of the examination curve."""
        gains, searches = (self._clicks(ranking) - self._clicks(baseline))[among], self.searches[among]
        variance = 0.0
        for nearby in self._nearby:
            moved = (nearby._clicks(ranking) - nearby._clicks(baseline))[among]
            variance += ((moved.sum() - gains.sum()) / searches.sum()) ** 2
        return ratio_difference(gains, searches, variance)

    def _never_shown(self, ranking: Candidates, among: np.ndarray) -> float:
        """The share of the top 10 that these searches never showed."""
        grades = self.judgments.grades_of(ranking.rows[:, :_TOP])[among]
        return float(np.isnan(grades).sum() / max(1, ranking.valid[among, :_TOP].sum()))

    def _rows(self, rankings: Mapping[str, Candidates], group: str, among: np.ndarray) -> list[dict[str, Any]]:
        rows = []
        for system, ranking in {"logged": None, **rankings}.items():
            clicks = float(self._clicks(ranking)[among].sum() / self.searches[among].sum())
            row = {"queries": f"{group} ({among.sum():,})", "ranking": system, "clicks": clicks}
            if ranking is not None:
                row |= difference_cells(self._difference(ranking, None, among))
                row["top 10 never shown"] = self._never_shown(ranking, among)
            rows.append(row)
        return rows


def by_result(counts: pl.DataFrame, examination: Examination, queries: Queries, collection: Collection) -> pl.DataFrame:
    """Columns query (its position), row, searches, shown, clicked, and exposure: the looks that it had."""
    counts = counts.with_columns(
        query=queries.positions_of(counts["query"]),
        row=collection.corpus.rows_of(counts["doc"]),
        exposure=counts["shown"] * examination.at(counts["position"].to_numpy()),
    ).filter(pl.col("query") >= 0)
    # Each search shows one result at a rank, so a query's fullest rank counts its searches.
    searches = pl.col("shown").sum().over("query", "position").max().over("query")
    grouped = counts.with_columns(searches=searches).group_by("query", "doc", maintain_order=True)
    return grouped.agg(pl.col("row", "searches").first(), pl.col("shown", "clicked", "exposure").sum()).drop("doc")


def _one_deviation_away(examination: Examination) -> list[Examination]:
    """Along each independent direction in which the learned curve is unsure."""
    if not examination.covariance.any():
        return []
    directions = np.linalg.cholesky(examination.covariance).T
    return [replace(examination, slopes=examination.slopes + direction) for direction in directions]

"""A click log as labels, corrected for position bias."""

from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat

from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.labels.base import Labels, Targets
from priorlab.labels.clicks.examination import Examination, learn_examination
from priorlab.metrics.judgments import Judgments


class ClickLabels(Labels):
    """The target is a result's clicks, weighted by the inverse of how often it was looked at.

    `examination` gives the chance that each rank is looked at, from the first; by default it is learned from the log.
    `clip` is the largest weight, against that of a result at the top. What was never shown has no label.
    """

    def __init__(
        self,
        examination: Annotated[list[PositiveFloat], Field(min_length=1)] | None = None,
        clip: Annotated[float, Field(ge=1)] = 20,
    ) -> None:
        self.given, self.clip = examination, clip

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        if not len(collection.clicks):
            raise PriorlabError("these labels need a log: give --clicks LOG")
        is_held_out = collection.held_out_clicks()
        self.training, self.held_out = collection.clicks.filter(~is_held_out), collection.clicks.filter(is_held_out)
        vars(self).pop("examination", None)

    @cached_property
    def examination(self) -> Examination:
        """No held-out click is read for it."""
        depth = int(self.collection.clicks["position"].to_numpy().max())
        if self.given:
            return Examination.given(self.given, depth)
        learned = learn_examination(self.training, depth)
        if learned is None:
            notice(
                "the log cannot identify position bias, since too few results were shown at several ranks for one "
                "query. Rank k is taken to be looked at with chance 1/k; set yours with "
                "--labels.examination '[1, 0.6, 0.4]'"
            )
        return learned or Examination.default(depth)

    def label(self, queries: Queries, candidates: Candidates) -> Targets:
        results = by_result(self.training, self.examination, queries, self.collection)
        query, clicks = results["query"].to_numpy(), results["clicked"].to_numpy().astype(float)
        exposure = results["exposure"].to_numpy()
        exposure = np.maximum(exposure, results["shown"].to_numpy() / self.clip)
        typical = np.bincount(query, exposure, len(queries)) / np.bincount(query, minlength=len(queries)).clip(1)
        values = Judgments(len(queries), query, results["row"].to_numpy(), clicks)
        return Targets(values, typical[query] / exposure, skips_unlabelled=True, is_partial=True)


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

"""A click log as labels, corrected for position bias."""

from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat

from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.labels.base import Labels
from priorlab.labels.clicks.estimate import ClickEstimate, by_result
from priorlab.labels.clicks.examination import Examination, examination_table, learn_examination
from priorlab.labels.clicks.splits import click_partition
from priorlab.labels.splits import Part, Partition, Splitting
from priorlab.labels.targets import Targets
from priorlab.labels.yardstick import Yardstick
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.judgments import Judgments


class ClickLabels(Labels):
    """The target is a result's clicks, weighted by the inverse of how often it was looked at.

    `examination` gives the chance that each rank is looked at, from the first; by default it is learned from the log.
    `clip` is the largest weight, against that of a result at the top. What was never shown has no label.
    """

    origin = ""
    focus = 0.0  # a log holds only top ranks, so there is no long tail for the loss to look away from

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
        return self._targets(self.training, queries)

    def partitions(self, config: Splitting, likelihood: Likelihood) -> list[Partition]:
        return [click_partition(self.collection, config, likelihood)]

    def targets(self, part: Part, candidates: Candidates, skips_unjudged: bool) -> Targets:
        if part.role == "test" and not part.split:
            return self._targets(self.held_out, part.queries)
        return super().targets(part, candidates, skips_unjudged)

    def part_named(self, name: str, partition: Partition, config: Splitting) -> Part:
        by_role = partition.parts.get(name)
        if by_role is None or by_role.split or name in self.collection.splits:
            return super().part_named(name, partition, config)
        return self._held_out_part() if name == "test" else by_role

    def also_measured_on(self, part: Part) -> list[Part]:
        return [self._held_out_part()] if part.split and part.role == "test" and len(self.held_out) else []

    def yardstick(self, part: Part, candidates: Candidates) -> Yardstick:
        if part.split:
            return super().yardstick(part, candidates)
        counts = self.held_out if part.role == "test" else self.training
        return ClickEstimate.of(counts, self.examination, self.clip, part.queries, self.collection)

    def fitted_the_labels_of(self, part: Part) -> bool:
        return part.role == "dev" or (part.role == "train" and not part.split)

    def known(self) -> pl.DataFrame:
        clicked = self.collection.clicks.group_by("query", "doc").agg(grade=(pl.col("clicked").sum() > 0).cast(float))
        return pl.concat([super().known(), clicked]).unique(["query", "doc"], keep="first").sort("query", "doc")

    def count(self) -> str:
        return f"{self.collection.clicks['clicked'].sum():,} clicks"

    def tables(self) -> list[Table]:
        return [examination_table(self.examination)]

    def _held_out_part(self) -> Part:
        if not len(self.held_out):
            raise PriorlabError("the log is too small for any of it to be held out, so there is nothing to evaluate on")
        return Part(None, self.collection.queries.with_ids(self.held_out["query"]), "test")

    def _targets(self, counts: pl.DataFrame, queries: Queries) -> Targets:
        results = by_result(counts, self.examination, queries, self.collection)
        query, clicks = results["query"].to_numpy(), results["clicked"].to_numpy().astype(float)
        exposure = results["exposure"].to_numpy()
        exposure = np.maximum(exposure, results["shown"].to_numpy() / self.clip)
        typical = np.bincount(query, exposure, len(queries)) / np.bincount(query, minlength=len(queries)).clip(1)
        values = Judgments(len(queries), query, results["row"].to_numpy(), clicks)
        return Targets(values, typical[query] / exposure, skips_unlabelled=True, is_partial=True)

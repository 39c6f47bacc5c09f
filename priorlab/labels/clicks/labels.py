"""A click log as labels, corrected for position bias."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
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
from priorlab.labels.clicks.estimate import ClickEstimate
from priorlab.labels.clicks.examination import Examination, examination_table
from priorlab.labels.clicks.model import MOST_CELLS, ClickModel, fit_click_model
from priorlab.labels.clicks.shown import Shown, covariates
from priorlab.labels.clicks.splits import click_partition
from priorlab.labels.evaluator import Evaluator
from priorlab.labels.splits import Part, Partition, Splitting
from priorlab.labels.targets import Targets
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.judgments import Judgments


class ClickLabels(Labels):
    """The target is a result's clicks, with an inverse propensity weight. A result that was never shown has no label.

    `examination` is the probability that each rank is examined, from rank 1; by default it is learned from the log.
    `clip` is the largest inverse propensity weight in the estimate of a ranking's clicks.
    """

    origin = ""
    are_timed_by_query = False
    most_folded = 10_000  # most of a log's queries have a click or none
    focus = 0.0  # a log holds only top ranks, so there is no long tail for the loss to look away from

    def __init__(
        self,
        examination: Annotated[list[PositiveFloat], Field(min_length=1)] | None = None,
        clip: Annotated[float, Field(ge=1)] = 20,
    ) -> None:
        self.given, self.clip = examination, clip
        self._candidates_of: Callable[[Queries], Candidates] | None = None

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        if not len(collection.clicks):
            raise PriorlabError("these labels need a log: give --clicks LOG")
        is_held_out = collection.held_out_clicks()
        self.training, self.held_out = collection.clicks.filter(~is_held_out), collection.clicks.filter(is_held_out)
        vars(self).pop("model", None)

    def take_ranker(self, candidates_of: Callable[[Queries], Candidates]) -> None:
        self._candidates_of = candidates_of

    def with_held_out(self) -> "ClickLabels | None":
        if not len(self.held_out):
            return None
        whole = copy.copy(self)
        whole.training, whole.held_out = self.collection.clicks, self.held_out.clear()
        vars(whole).pop("model", None)
        return whole

    @cached_property
    def model(self) -> ClickModel:
        """Of the training clicks."""
        depth = int(self.collection.clicks["position"].to_numpy().max())
        expected = Examination.given(self.given, depth) if self.given else Examination.plausible(depth)
        ids = self.training["query"].unique().sort()
        queries = self.collection.queries.with_ids(ids.gather_every(-(-len(self.training) // MOST_CELLS)))
        shown = Shown.of(self.training, queries, self.collection.corpus)
        rankings = [shown.as_logged(self._candidates_of(queries))] if self._candidates_of else []
        columns = covariates(shown.query, shown.rows, rankings, np.ones(len(shown.query), bool))
        model = fit_click_model(shown, columns, expected)
        if model.examination.is_a_guess and rankings:
            notice(
                "the log hardly shows how often each rank is looked at, so the curve leans on 1/k. If you know "
                "yours, set it with --labels.examination '[1, 0.6, 0.4]'"
            )
        return model

    @property
    def examination(self) -> Examination:
        return self.model.examination

    def label(self, queries: Queries, candidates: Candidates) -> Targets:
        return self._targets(self.training, queries)

    def partitions(self, config: Splitting, likelihood: Likelihood) -> list[Partition]:
        return [click_partition(self.collection, self.training, config, likelihood)]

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

    def yardstick(self, part: Part, candidates: Candidates, rankings: Sequence[Candidates] = ()) -> Evaluator:
        if part.split:
            return super().yardstick(part, candidates)
        shown = Shown.of(self.held_out if part.role == "test" else self.training, part.queries, self.collection.corpus)
        return ClickEstimate.of(shown, self.examination, self.clip, part.queries, candidates, rankings)

    def fitted_the_labels_of(self, part: Part) -> bool:
        return part.role == "dev" or (part.role == "train" and not part.split)

    def known(self) -> pl.DataFrame:
        clicked = self.collection.clicks.group_by("query", "doc").agg(grade=(pl.col("clicked").sum() > 0).cast(float))
        return pl.concat([super().known(), clicked]).unique(["query", "doc"], keep="first").sort("query", "doc")

    def count(self) -> str:
        return f"{self.collection.clicks['clicked'].sum():,.0f} clicks"

    def tables(self) -> list[Table]:
        return [examination_table(self.examination)]

    def _held_out_part(self) -> Part:
        if not len(self.held_out):
            raise PriorlabError("the log is too small for any of it to be held out, so there is nothing to evaluate on")
        return Part(None, self.collection.queries.with_ids(self.held_out["query"]), "test")

    def _targets(self, counts: pl.DataFrame, queries: Queries) -> Targets:
        corpus = self.collection.corpus
        shown = Shown.of(counts, queries, corpus)
        examinations, clicks = (
            shown.by_result(shown.times * self.examination.at(shown.ranks)),
            shown.by_result(shown.clicks),
        )
        typical = shown.by_query(examinations) / shown.by_query(np.ones(len(examinations))).clip(1)
        # More clicks on one result say less and less, where a query has likings that no prior can know.
        total = shown.by_query(clicks)
        query_weights = total / (1 + self.model.dispersion * shown.by_query(clicks**2) / total.clip(1e-9))
        rows = np.where(shown.rows < len(corpus), shown.rows, -1)
        return Targets(
            Judgments(len(queries), shown.query, rows, shown.by_result(shown.reward), shown.passages),
            typical[shown.query] / examinations,
            skips_unlabelled=True,
            is_partial=True,
            query_weights=query_weights,
            estimate=partial(ClickEstimate.of, shown, self.examination, self.clip, queries),
        )

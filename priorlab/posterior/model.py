"""Trained priors with their two pipelines."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from priorlab.data.queries import Queries
from priorlab.labels.base import Labels
from priorlab.labels.splits import Part, Partition
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import Prior
from priorlab.priors.out_of_fold import OutOfFold
from priorlab.priors.prior_set import PriorSet


@dataclass(frozen=True)
class Model:
    priors: PriorSet
    posterior: Pipeline
    baseline: Pipeline  # the same stages without priors
    partition: Partition

    @property
    def weights(self) -> dict[str, float]:
        return next((fuse.composer.weights for fuse in self.posterior.fusions.values()), {})

    @property
    def is_idle(self) -> bool:
        """Whether it fuses, and every weight is 0."""
        gammas = [gamma for fuse in self.posterior.fusions.values() for gamma in fuse.composer.gammas.values()]
        return bool(gammas) and not any(gammas)

    @property
    def active_priors(self) -> dict[str, Prior]:
        """Those that can change a ranking."""
        stages = self.posterior.stages.values()
        used = {name for stage in stages for name in stage.priors_read(self.priors)}
        return {name: prior for name, prior in self.priors.priors.items() if name in used}

    @property
    def data_readers(self) -> list[Prior]:
        """The active priors, and those that stages have of their own."""
        of_stages = [prior for stage in self.posterior.stages.values() for prior in stage.own_priors()]
        return [*self.active_priors.values(), *of_stages]

    def was_fitted_on(self, queries: Queries, qrels: pl.DataFrame) -> np.ndarray:
        """Which of these very queries fitted its priors or its λ, here or in the run that a prior came from."""
        is_fitted = np.zeros(len(queries), bool)
        for part in (self.partition.train, self.partition.dev):
            place = part.queries.positions_of(queries.ids)
            then, now = np.append(part.queries.text_keys, 0)[place], queries.text_keys
            is_fitted |= (place >= 0) & ((then == now) | (then == 0) | (now == 0))
        for prior in self.priors.priors.values():
            is_fitted |= prior.trained_on.holds(queries, qrels)
        return is_fitted

    def request(self, queries: Queries, **options: Any) -> Request:
        return self.posterior.with_as_of(Request(queries, self.priors, **options))

    def request_for(self, part: Part, labels: Labels) -> Request:
        """Dev queries are scored out of fold, by priors that were not trained on them."""
        if part.role == "dev":
            return replace(self.request(part.queries), priors=OutOfFold(self.priors, part.queries, labels.known()))
        is_its_split = part.role is None and part.split == self.partition.train.split
        return self.request(part.queries, is_training=part.role == "train" or is_its_split)


class Assignment(NamedTuple):
    """A model, and the queries that it ranks."""

    model: Model
    part: Part

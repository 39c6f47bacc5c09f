"""A stronger ranker's scores as labels, for queries that have no judgments."""

from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from priorlab.core.candidates import Candidates
from priorlab.core.component import build
from priorlab.core.errors import under_key
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.labels.base import Labels
from priorlab.labels.targets import Targets
from priorlab.likelihoods.base import Likelihood


class TeacherLabels(Labels):
    """`likelihood` scores the top `depth` candidates. The targets are the softmax, scaled so that the best is 1."""

    origin = "model-labelled"

    def __init__(
        self, likelihood: Any = "cross_encoder", depth: PositiveInt = 30, temperature: PositiveFloat = 1.0
    ) -> None:
        with under_key("likelihood"):
            self.teacher = build(likelihood, Likelihood)
        self.depth, self.temperature = depth, temperature
        self.pin(likelihood=self.teacher)

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        self.teacher.bind(collection)

    def check(self, queries: Queries) -> None:
        self.teacher.check(queries)

    def label(self, queries: Queries, candidates: Candidates) -> Targets:
        scores = np.where(candidates.valid, self.teacher.score(queries, candidates.rows), -np.inf)
        best = np.nan_to_num(scores.max(1, keepdims=True))  # a query may have no candidate
        return Targets.of(candidates, np.exp((scores - best) / self.temperature))

    @property
    def caveat(self) -> str:
        return (
            f"It measures agreement with the teacher, which labelled each query's top {self.depth}, and not relevance."
        )

"""A split's judgments as labels."""

from typing import Literal

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.data.queries import Queries
from priorlab.labels.base import Labels, Targets
from priorlab.metrics.judgments import Judgments


class JudgmentLabels(Labels):
    """The target is the grade, and every weight is 1. These are the default, with each role's own split."""

    def __init__(self, split: str, unjudged: Literal["irrelevant", "skip"] = "irrelevant") -> None:
        self.split, self.unjudged = split, unjudged

    def check(self, queries: Queries) -> None:
        self.collection.judged(self.split)

    def label(self, queries: Queries, candidates: Candidates) -> Targets:
        judgments = Judgments.of(self.collection.judged(self.split), queries, self.collection.corpus)
        return Targets(judgments, skips_unlabelled=self.unjudged == "skip")


class NoLabels(Labels):
    """For a run whose weights are all set by hand."""

    def label(self, queries: Queries, candidates: Candidates) -> Targets:
        return Targets.of(candidates, np.full(candidates.rows.shape, np.nan))

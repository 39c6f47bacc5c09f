"""Judgments as labels."""

from typing import Literal

from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError
from priorlab.data.queries import Queries
from priorlab.labels.base import WAYS_TO_LEARN, Labels
from priorlab.labels.splits import Part, Partition, Splitting, named_parts, partitions_of
from priorlab.labels.targets import Targets
from priorlab.likelihoods.base import Likelihood
from priorlab.metrics.judgments import Judgments


class JudgmentLabels(Labels):
    """The target is the grade, and every weight is 1. `split` names the judgments to train on, in place of train's."""

    def __init__(self, split: str | None = None, unjudged: Literal["irrelevant", "skip"] = "irrelevant") -> None:
        self.split, self.unjudged = split, unjudged

    def check(self, queries: Queries) -> None:
        if self.split:
            self.collection.judged(self.split)

    def label(self, queries: Queries, candidates: Candidates) -> Targets:
        qrels = self.collection.judged(self.split or "train")
        return Targets(Judgments.of(qrels, queries, self.collection.corpus), skips_unlabelled=self.unjudged == "skip")

    def partitions(self, config: Splitting, likelihood: Likelihood) -> list[Partition]:
        if self.split:
            return super().partitions(config, likelihood)
        parts = named_parts(self.collection, config)
        if not parts:
            raise PriorlabError(f"training needs {WAYS_TO_LEARN}")
        return partitions_of(parts, Part.empty(self.collection), config.folds)

    def targets(self, part: Part, candidates: Candidates, skips_unjudged: bool) -> Targets:
        if self.split:
            return super().targets(part, candidates, skips_unjudged)
        return Targets(part.judgments(self.collection), skips_unlabelled=skips_unjudged or self.unjudged == "skip")

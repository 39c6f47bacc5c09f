"""A run as it is opened: its data, its models, and which of them ranks which queries."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.evaluate.repeats import is_repeat
from priorlab.labels.base import Labels
from priorlab.labels.choice import open_labels
from priorlab.labels.splits import Part, Partition, whole_split
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.model import Assignment, Model
from priorlab.posterior.pipeline import Pipeline
from priorlab.runs.folder import Record, read_model
from priorlab.settings.config import Config


@dataclass(frozen=True)
class Newer:
    name: str  # a fingerprint of the data, under which its results are kept
    has_labels: bool


@dataclass(frozen=True, eq=False, repr=False)
class OpenedRun:
    folder: Path
    record: Record
    collection: Collection
    model: Model
    adjustments: tuple[Callable[[Pipeline], Pipeline], ...] = ()
    accepts_changes: bool = False  # in new data, that would otherwise be refused
    only_adds: bool = False  # whether its data is the saved data with documents added
    newer: Newer | None = None  # set by `on`

    @property
    def config(self) -> Config:
        return self.record.config

    @property
    def is_cross_fitted(self) -> bool:
        return self.record.plan == "cross-fitting"

    @property
    def is_adjusted(self) -> bool:
        return bool(self.adjustments)

    @cached_property
    def labels(self) -> Labels:
        """Those that it was trained on, which also say how it is measured."""
        labels = open_labels(self.record.labels, self.collection)
        labels.take_ranker(partial(self.model.posterior.plain_candidates, self.collection.evidence))
        return labels

    def can_measure(self, split: str) -> bool:
        try:
            return bool(self.assignments(split))
        except PriorlabError:
            return False

    @property
    def is_as_saved(self) -> bool:
        """If not, its results would be taken for the saved run's, so they are not written there."""
        return not self.is_adjusted and not self.newer and self.collection.folder == self.folder / "collection"

    def unfitted_part(self, split: str) -> tuple[Part, int]:
        """The newer labels' queries, and how many of them are left out."""
        collection, model = self.collection, self.model
        if not len(collection.qrels):  # a log, whose queries recur
            fitted = Partition(model.partition.train, model.partition.dev, Part.empty(collection))
            part = self.labels.part_named(split, fitted, self.config)
            if collection.log.held_out.come_after(Collection.open(self.folder / "collection").log.whole):
                return part, 0
        else:
            is_only = split == "test" and len(collection.splits) == 1
            part = replace(whole_split(collection, collection.splits[0] if is_only else split, {}), role="test")
        is_seen = model.was_fitted_on(part.queries, collection.qrels) | is_repeat(model, part.queries)
        if is_seen.all():
            raise PriorlabError(f"all {len(part):,} of these queries fitted the run, so they cannot measure it")
        unseen = part[np.flatnonzero(~is_seen)]
        likelihood = model.posterior.likelihood
        if isinstance(likelihood, RunFile) and not likelihood.count_answered(unseen.queries):
            raise PriorlabError("the run file has no hits for these queries; give your ranker's with --likelihood FILE")
        likelihood.check(unseen.queries)
        return unseen, int(is_seen.sum())

    def assignments(self, split: str) -> list[Assignment]:
        """Who ranks a split's queries: the run's model, or under cross-fitting each fold's."""
        partition, name = self.model.partition, split.lower()
        if self._has_newer_labels:
            return [Assignment(self.model, self.unfitted_part(name)[0])]
        if not self.is_cross_fitted or name not in ("test", partition.train.split):
            part = self.labels.part_named(name, partition, self.config)
            if part.split:
                return [Assignment(self.model, part)]
            return [Assignment(self._on_the_log, self.labels.part_named(name, self._on_the_log.partition, self.config))]
        return [Assignment(fold, fold.partition.test) for fold in self._folds]

    @property
    def _has_held_out_model(self) -> bool:
        """Its one fold is then a model that never saw the log's latest searches."""
        return self.record.plan == "held-out searches" and not self._has_newer_labels

    @property
    def _has_newer_labels(self) -> bool:
        return self.newer is not None and self.newer.has_labels

    @cached_property
    def _folds(self) -> list[Model]:
        likelihood = self.model.posterior.likelihood
        numbers = range(1, self.record.measured_models + 1)
        models = [read_model(self.folder, number, likelihood, self.collection) for number in numbers]
        for adjustment in self.adjustments:
            models = [replace(model, posterior=adjustment(model.posterior)) for model in models]
        return models

    @cached_property
    def _on_the_log(self) -> Model:
        """The model that held-out searches can measure. The served one has learned from them too."""
        return self._folds[0] if self._has_held_out_model else self.model

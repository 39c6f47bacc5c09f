"""The queries of one partition, as every fit takes them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from priorlab.core.arrays import standard_deviation
from priorlab.core.console import collect_notices
from priorlab.core.errors import PriorlabError
from priorlab.core.score_curve import ScoreCurve
from priorlab.fit.batch import Batch
from priorlab.fit.experiment import Experiment
from priorlab.fit.labelled import Labelled
from priorlab.fit.negative_sample import negative_sample_size
from priorlab.fit.objective import Objective
from priorlab.fit.preparing import prepare_priors
from priorlab.fit.score_curves import learn_curve, require_higher_is_better
from priorlab.labels.evaluator import Evaluator
from priorlab.labels.splits import Part, Partition, Role
from priorlab.priors.base import Prior
from priorlab.priors.out_of_fold import OutOfFold
from priorlab.priors.prior_set import PriorSet
from priorlab.settings.sections import Training
from priorlab.storage.digest import digest


class NothingToLearnError(PriorlabError):
    """No training query has a relevant candidate."""


class FitData:
    def __init__(self, experiment: Experiment, partition: Partition) -> None:
        self.experiment, self.partition = experiment, partition
        self.notices: list[str] = []  # which a saved run keeps
        self._labelled: dict[Role, Labelled] = {}
        self._deviations: dict[tuple[str, ...], list[float]] = {}
        self._training: tuple[tuple, Batch] | None = None  # the last, which the choice of penalties shares with the fit

    @property
    def fingerprint(self) -> str:
        """Of the collection, and of the queries that λ is fitted on."""
        return digest(self.experiment.source.fingerprint, self.partition.dev.queries.ids.to_list())

    def of_fold(self, partition: Partition) -> "FitData":
        """With the same score curve."""
        fold = FitData(self.experiment, partition)
        fold.curve = self.curve
        return fold

    def prepared(self, priors: Mapping[str, Prior]) -> PriorSet:
        """The priors, bound to the collection, and prepared on these queries if they are new."""
        self._deviations, self._training = {}, None  # which were of other priors
        with self.keeping_notices():
            return prepare_priors(priors, self.experiment.collection.evidence, self.labelled)

    def labelled(self, role: Role, priors: Mapping[str, Prior] | None = None) -> Labelled:
        """A role's queries, with their candidates and labels."""
        if role not in self._labelled:
            with self.keeping_notices():
                self._labelled[role] = self.experiment.labelled(self._part(role))
        bound = PriorSet(priors or {}, self.experiment.collection.evidence)
        if role == "dev" and any(prior.held_out for prior in bound.priors.values()):
            bound = OutOfFold(bound, self.partition.dev.queries, self.experiment.labels.known())
        return self._labelled[role].with_priors(bound)

    def curved(self, role: Role, priors: Mapping[str, Prior]) -> Labelled:
        labelled = self.labelled(role, priors)
        labelled.curve = self.curve
        return labelled

    def evaluator(self, role: Role) -> Evaluator:
        """How `evaluate` measures a role's queries."""
        return self.experiment.labels.yardstick(self._part(role), self.labelled(role).ranking)

    @cached_property
    def curve(self) -> ScoreCurve:
        """The way from the likelihood's score to log-odds, learned on the training queries."""
        name = self.experiment.pipeline.curve_name()
        if name is None:
            return ScoreCurve()
        with self.keeping_notices():
            if self.experiment.pipeline.likelihood.lower_is_better is None and name == "auto":
                require_higher_is_better(self.labelled("train"))
            return learn_curve(self.labelled("train"), name)

    def training_batch(self, objective: Objective, settings: Training) -> Batch:
        """All the training queries that its loss can learn from. With `sample`, each step finds its own features."""
        key = (*objective.trained, "|", *objective.frozen, objective.settings.loss, settings.pool, settings.sample)
        if self._training is None or self._training[0] != key:
            self._training = key, self._training_batch(objective, settings.pool, settings.sample)
        return self._training[1]

    def _training_batch(self, objective: Objective, pool: int | None, sample: int | None) -> Batch:
        labelled = self.curved("train", objective.priors).counted()
        batch = self.batch_of(labelled, objective)
        queries = batch.informative()
        if objective.settings.loss == "pointwise":
            queries = np.flatnonzero(batch.valid.numpy().any(1))
        if not len(queries):
            names = ", ".join(objective.trained)
            lack = (
                "a second candidate to rank its relevant one against" if batch.targets.any() else "a relevant candidate"
            )
            raise NothingToLearnError(f"no training query has {lack}, so nothing is learned for: {names}")
        if sample:
            return batch.select(queries)
        batch = (
            _with_sampled_negatives(batch, queries, pool)
            if objective.settings.loss == "listwise"
            else batch.select(queries)
        )
        with self.keeping_notices():
            return batch.with_features(objective.trained, labelled.request)

    def held_out_batch(self, objective: Objective, pool: int | None) -> Batch:
        """The dev queries, for the listwise loss."""
        labelled = self.curved("dev", objective.priors).counted()
        batch = self.batch_of(labelled, objective)
        return _with_sampled_negatives(batch, batch.informative(), pool).with_features(
            objective.trained, labelled.request
        )

    def batch_of(self, labelled: Labelled, objective: Objective) -> Batch:
        """Without features. Every role's scores are standardised as the training queries' are."""
        frozen, scores = tuple(objective.frozen), _offsets(labelled, objective)
        if frozen not in self._deviations:
            train = self.curved("train", objective.priors).counted()
            of_train = scores if labelled.request.is_training else _offsets(train, objective)
            self._deviations[frozen] = [standard_deviation(column, train.ranking.valid) for column in of_train]
        return Batch.of(scores, self._deviations[frozen], labelled.ranking.rows, labelled.targets)

    @contextmanager
    def keeping_notices(self) -> Iterator[None]:
        with collect_notices() as found:
            yield
        self.notices += [message for message in found if message not in self.notices]

    def _part(self, role: Role) -> Part:
        part, experiment = self.partition.parts[role], self.experiment
        if role != "test" or len(part):
            return part
        if experiment.plan.kind == "cross-fitting":
            raise PriorlabError("no queries are held out for test: name a test_split, or for a single split a fold")
        return experiment.labels.part_named(role, self.partition, experiment.config)


def _offsets(labelled: Labelled, objective: Objective) -> list[np.ndarray]:
    frozen = [labelled.request.prior(name, labelled.ranking.rows) for name in objective.frozen]
    return [labelled.fitting_scores(), *frozen]


def _with_sampled_negatives(batch: Batch, queries: np.ndarray, size: int | None) -> Batch:
    return batch.with_sampled_negatives(queries, size or negative_sample_size(batch.valid.numpy(), queries))

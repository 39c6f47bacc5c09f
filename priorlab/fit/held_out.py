"""Dev queries that no prior was trained on, since a prior looks too good on the others."""

from collections.abc import Iterable, Mapping

import numpy as np

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.inference.consent import enclosing_run
from priorlab.labels.base import Labels
from priorlab.labels.splits import DEV_FOLDS, Part, Partition, shuffled
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior, may_learn
from priorlab.priors.out_of_fold import trained_throughout
from priorlab.priors.prior_set import PriorSet
from priorlab.runs.folder import prior_of_fold
from priorlab.settings.sections import Training

_HELD_OUT_SHARE = 0.3
_FEWEST_DEV = 10


def with_dev_apart(
    partitions: list[Partition],
    priors: Mapping[str, Prior],
    pipeline: Pipeline,
    labels: Labels,
    training: Training,
    is_for_a_module: bool,
) -> list[Partition]:
    """Where the user named no dev split, dev is all the training queries, or else a part of them.

    A module under the user's own Trainer is fitted once, so for it that part also leaves train.
    """
    learning = [prior for prior in priors.values() if may_learn(prior)]
    bound = PriorSet(priors, labels.collection.evidence)
    fits_labels = any(stage.learns_from_labels(bound) for stage in pipeline.later.values())
    found = []
    for number, partition in enumerate(partitions):
        train, test = partition.train, partition.test
        if (learning or is_for_a_module) and not partition.has_own_dev:
            if len(train) < 2:
                raise PriorlabError("training needs at least two labelled queries")
            latest = train[_in_order(train, labels)[-max(1, round(_HELD_OUT_SHARE * len(train))) :]]
            if is_for_a_module:
                partition = Partition(train.without(latest), latest, test)
            elif len(train) > labels.most_folded or not _are_cheap(learning, training):
                partition = Partition(train, latest, test)
        reused = of_fold(priors, number, partition, labels.collection).values()
        found.append(_without_trained(partition, reused, labels) if fits_labels else partition)
    return found


def held_out_partitions(partition: Partition, labels: Labels) -> list[Partition]:
    """Those whose priors score dev, where it is drawn from train: one for each fold, or one for a held-out part."""
    if partition.has_own_dev:
        return []
    train, parts = partition.train, [partition.dev]
    if partition.is_folded:
        parts = [
            partition.dev[block] for block in np.array_split(_in_order(partition.dev, labels), DEV_FOLDS) if len(block)
        ]
    return [Partition(train.without(part), part, partition.test) for part in parts]


def of_fold(priors: Mapping[str, Prior], number: int, partition: Partition, collection: Collection) -> dict[str, Prior]:
    """Under cross-fitting, a prior from an earlier run gives way to that run's prior of the same fold."""
    found = dict(priors)
    for name, prior in priors.items():
        if not _is_tested_on_its_training(prior, partition.test, collection):
            continue
        of_that_fold = prior_of_fold(prior.loaded_from, number) if prior.loaded_from and number else None
        if of_that_fold is None or _is_tested_on_its_training(of_that_fold, partition.test, collection):
            raise PriorlabError(
                f"the prior '{name}' was trained on queries that this run would test on; keep its splits"
            )
        found[name] = of_that_fold
    return found


def _is_tested_on_its_training(prior: Prior, test: Part, collection: Collection) -> bool:
    """With the judgments that trained it. On other labels of those queries, a figure only gets a caveat."""
    held = test.queries.ids.filter(prior.trained_on.holds(test.queries, collection.qrels))
    run = enclosing_run(prior.loaded_from) if prior.loaded_from and len(held) else None
    if run is None:
        return False
    common = Collection.open(run / "collection").qrels.join(collection.qrels, ["query", "doc"])
    return common["query"].is_in(held.implode()).any()


def _are_cheap(priors: Iterable[Prior], training: Training) -> bool:
    return training.may_be_solved and all(prior.is_tabular or not prior.is_trainable for prior in priors)


def _in_order(part: Part, labels: Labels) -> np.ndarray:
    """Its positions, the earliest first. Queries without a time come last, shuffled."""
    order = shuffled(part.queries)
    if not labels.are_timed_by_query:
        return order
    return order[np.argsort(part.queries.context.times[order], kind="stable")]


def _without_trained(partition: Partition, priors: Iterable[Prior], labels: Labels) -> Partition:
    dev = partition.dev
    is_trained = np.zeros(len(dev), bool)
    for prior in priors:
        if len(prior.trained_on.ids):
            is_trained |= trained_throughout(prior, dev.queries, labels.known())
    untrained = dev[np.flatnonzero(~is_trained)]
    count = len(dev) - len(untrained)
    if not count:
        return partition
    if len(untrained) < min(_FEWEST_DEV, count / 3):
        raise PriorlabError(
            f"a prior was trained on {count:,} of the {len(dev):,} dev queries, where it would look too good. "
            "Give a dev split of other queries; or set each λ by hand, with --stages.fuse.weights.NAME"
        )
    notice(f"a prior was trained on {count:,} of the dev queries, so they are left out of dev")
    return Partition(partition.train, untrained, partition.test)

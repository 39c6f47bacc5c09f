"""Every (train, dev, test) that a job will use. The data alone decides them: no optimiser, setting or prior does."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.inference.consent import enclosing_run
from priorlab.labels.base import Labels
from priorlab.labels.splits import Part, Partition, PlanKind, Splitting, named_parts, shuffled
from priorlab.likelihoods.base import Likelihood
from priorlab.priors.base import Prior
from priorlab.priors.out_of_fold import trained_throughout
from priorlab.runs.folder import prior_of_fold

_FOLDS = 5
_HELD_OUT_SHARE = 0.3
_FEWEST_DEV = 10


@dataclass(frozen=True)
class Plan:
    kind: PlanKind
    served: Partition
    measured: list[Partition]  # of the models that are fitted only to measure the served one

    @property
    def partitions(self) -> list[Partition]:
        return [self.served, *self.measured]


def make_plan(labels: Labels, config: Splitting, likelihood: Likelihood) -> Plan:
    first, *others = [_with_folds(partition, labels) for partition in labels.partitions(config, likelihood)]
    with_held_out = labels.with_held_out()
    if with_held_out is None:
        return Plan("cross-fitting" if others else "splits", first, others)
    served = _with_folds(with_held_out.partitions(config, likelihood)[0], labels)
    return Plan("held-out searches", served, [first])


def only_testing(labels: Labels, config: Splitting) -> Plan:
    """For a run that takes all its weights from another."""
    nothing, parts = Part.empty(labels.collection), named_parts(labels.collection, config)
    if "test" not in parts:
        raise PriorlabError("weights that are carried over need judgments to be tested on; name them with --test-split")
    return Plan("splits", Partition(nothing, nothing, parts["test"]), [])


def _with_folds(partition: Partition, labels: Labels) -> Partition:
    """Where no dev split was named: blocks of time, or of many queries only the latest."""
    if partition.has_own_dev or not labels.exist:
        return partition
    train = partition.train
    if len(train) > labels.most_folded:
        folds = [latest(train, labels)]
    else:
        folds = [train[block] for block in np.array_split(_in_order(train, labels), _FOLDS) if len(block)]
    return Partition(train, partition.dev, partition.test, folds)


def latest(train: Part, labels: Labels) -> Part:
    """What is held out of a fit that is made only once."""
    if len(train) < 2:
        raise PriorlabError("training needs at least two labelled queries")
    return train[_in_order(train, labels)[-max(1, round(_HELD_OUT_SHARE * len(train))) :]]


def halves(partition: Partition) -> list[Part]:
    """Its folds joined into at most two, for priors that are costly to fit."""
    if len(partition.folds) <= 2:
        return partition.folds
    later = partition.train
    for fold in partition.folds[:-2]:
        later = later.without(fold)
    return [partition.train.without(later), later]


def _in_order(part: Part, labels: Labels) -> np.ndarray:
    """Its positions, the earliest first. Queries without a time come last, shuffled."""
    order = shuffled(part.queries)
    if not labels.are_timed_by_query:
        return order
    return order[np.argsort(part.queries.context.times[order], kind="stable")]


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


def without_trained(partition: Partition, priors: Iterable[Prior], labels: Labels) -> Partition:
    """Without the dev queries that trained a reused prior, which looks too good on them."""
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
    return Partition(partition.train, untrained, partition.test, partition.folds)

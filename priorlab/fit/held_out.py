"""Dev queries that no prior was trained on, since a prior looks too good on the others."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.inference.consent import enclosing_run
from priorlab.labels.splits import Part, Partition, shuffled
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior, may_learn
from priorlab.priors.prior_set import PriorSet
from priorlab.runs.folder import prior_of_fold

DEV_SHARE = 0.3
_FEWEST_DEV = 10


def with_dev_apart(
    partitions: list[Partition],
    priors: Mapping[str, Prior],
    pipeline: Pipeline,
    collection: Collection,
    will_learn: bool,
) -> list[Partition]:
    """`will_learn` says that priors will be trained on these partitions, though none of `priors` is."""
    learns = will_learn or any(map(may_learn, priors.values()))
    bound = PriorSet(priors, collection.evidence)
    fits_labels = any(stage.learns_from_labels(bound) for stage in pipeline.later.values())
    found = []
    for number, partition in enumerate(partitions):
        trained = _trained(of_fold(priors, number, partition, collection).values(), collection)
        if (learns or len(trained)) and not partition.has_own_dev:
            partition = _carved(partition)
        found.append(_without_trained(partition, trained) if fits_labels else partition)
    return found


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


def _trained(priors: Iterable[Prior], collection: Collection) -> Part:
    """The collection's queries that any of these priors was trained on."""
    queries = collection.queries.with_ids(pl.concat([collection.queries.ids, collection.qrels["query"]]))
    is_held = np.zeros(len(queries), bool)
    for prior in priors:
        if len(prior.trained_on.ids):
            is_held |= prior.trained_on.holds(queries, collection.qrels)
    return Part(None, queries[np.flatnonzero(is_held)])


def _carved(partition: Partition) -> Partition:
    """Dev takes the latest queries."""
    whole = partition.train
    if len(whole) < 2:
        raise PriorlabError("training needs at least two judged queries")
    order = shuffled(whole.queries)
    by_time = order[np.argsort(whole.queries.context.times[order], kind="stable")]
    dev = whole[by_time[-max(1, round(DEV_SHARE * len(whole))) :]]
    return Partition(whole.without(dev), dev, partition.test)


def _without_trained(partition: Partition, trained: Part) -> Partition:
    dev = partition.dev
    untrained = dev.without(trained)
    count = len(dev) - len(untrained)
    if not count:
        return partition
    if len(untrained) < min(_FEWEST_DEV, count):
        raise PriorlabError(
            f"a prior was trained on {count:,} of the {len(dev):,} dev queries, where it would look too good. "
            "Give a dev split of other queries; or set each λ by hand, with --stages.fuse.weights.NAME"
        )
    notice(f"a prior was trained on {count:,} of the dev queries, so they are left out of dev")
    return Partition(partition.train, untrained, partition.test)

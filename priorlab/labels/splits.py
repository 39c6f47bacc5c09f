"""Which queries fit the priors, which fit λ, and which are held out. No grade is read here."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from priorlab.core.console import log, notice
from priorlab.core.errors import PriorlabError, under_key
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.metrics.judgments import Judgments
from priorlab.settings.config import Config
from priorlab.storage.digest import text_keys

Role = Literal["train", "dev", "test"]
DEV_SHARE = 0.3
_FEWEST_DEV = 10
_USUAL_NAMES = {"train": ("train", "training"), "dev": ("dev", "validation", "valid", "val"), "test": ("test",)}


@dataclass(frozen=True)
class Part:
    """Some queries, and the split that judges them, if any does."""

    split: str | None
    queries: Queries

    def judgments(self, collection: Collection) -> Judgments:
        qrels = collection.judged(self.split) if self.split else collection.qrels.clear()
        return Judgments.of(qrels, self.queries, collection.corpus)

    def without(self, other: "Part") -> "Part":
        return Part(self.split, self.queries[np.flatnonzero(other.queries.positions_of(self.queries.ids) < 0)])


@dataclass(frozen=True)
class Partition:
    train: Part
    dev: Part
    test: Part

    def state(self) -> dict[str, dict]:
        return {role: {"split": part.split, "queries": part.queries.ids.to_list()} for role, part in vars(self).items()}

    @classmethod
    def restore(cls, state: dict[str, dict], queries: Queries) -> "Partition":
        parts = {
            role: Part(s["split"], queries.with_ids(pl.Series(s["queries"], dtype=pl.String)))
            for role, s in state.items()
        }
        return cls(**parts)


def whole_split(collection: Collection, split: str | None, where: dict[str, list[str]]) -> Part:
    """With no split, every query of the collection."""
    queries = collection.queries
    if split:
        queries = queries.with_ids(collection.judged(split)["query"])
    elif not len(queries):
        queries = queries.with_ids(collection.qrels["query"])
    for name, values in where.items():
        queries = queries[np.flatnonzero(queries.field(name).is_in(values).fill_null(False).to_numpy())]
    if not len(queries):
        failure = f"matches where: {where}" if where else "was found"
        raise PriorlabError(f"no query of {split or 'the collection'} {failure}")
    return Part(split and split.lower(), queries)


def partitions(collection: Collection, config: Config, trains_priors: bool) -> list[Partition]:
    """The served model's partition; then, for a single split, one for each fold."""
    roles, nothing = roles_of_splits(collection, config), Part(None, collection.queries[np.zeros(0, int)])
    parts = {role: whole_split(collection, split, config.where) for role, split in roles.items()}
    if config.labels_spec:  # which need no judgments, so every query that is not held out can train
        spare = whole_split(collection, None, config.where).without(parts.get("dev", nothing))
        if len(spare.without(parts.get("test", nothing)).queries):
            parts["train"] = Part(roles.get("train"), spare.without(parts.get("test", nothing)).queries)
    if not parts:
        raise PriorlabError(
            "training needs judgments (--qrels FILE), a click log (--clicks LOG), or a teacher (--config teacher)"
        )
    test = parts.get("test", nothing)
    if list(parts) == ["test"]:
        if len(test.queries) < 2 * config.folds:
            raise PriorlabError(
                f"{len(test.queries)} judged queries are too few for {config.folds} folds, "
                f"which need {2 * config.folds}; judge more, or pass a smaller --folds"
            )
        log.info("One split: its figures are cross-fitted over %d folds of queries.", config.folds)
        turn = np.argsort(_shuffled(test.queries)) % config.folds
        folds = [Part(test.split, test.queries[np.flatnonzero(turn == fold)]) for fold in range(config.folds)]
        return [Partition(*_carved(test.without(fold), trains_priors), fold) for fold in (nothing, *folds)]
    if "train" in parts and "dev" in parts:
        dev = _apart(parts["dev"], test)
        return [Partition(_apart(_apart(parts["train"], test), dev), dev, test)]
    train, dev = _carved(_apart(parts.get("train") or parts["dev"], test), trains_priors)
    if trains_priors:
        log.info("Dev is carved out of %s: %d of its queries.", dev.split or "the queries", len(dev.queries))
    return [Partition(train, dev, test)]


def with_untrained_dev(partition: Partition, trained: pl.Series) -> Partition:
    """A prior looks too good on the queries that trained it, so they never fit λ."""
    dev = partition.dev
    untrained = dev.without(Part(None, dev.queries.with_ids(trained)))
    count = len(dev.queries) - len(untrained.queries)
    if not count:
        return partition
    if len(untrained.queries) < min(_FEWEST_DEV, count):
        raise PriorlabError(
            f"a prior was trained on {count:,} of the {len(dev.queries):,} dev queries, where it would look too good. "
            "Give a dev split of other queries; or set each λ by hand, with --stages.fuse.weights.NAME"
        )
    notice(f"a prior was trained on {count:,} of the dev queries, so they are left out of dev")
    return replace(partition, dev=untrained)


def roles_of_splits(collection: Collection, config: Config) -> dict[str, str]:
    asked = {
        "train": config.train_split or ("train" if config.triples else None),
        "dev": config.dev_split,
        "test": config.test_split,
    }
    roles = {role: split.lower() for role, split in asked.items() if split}
    for role, split in roles.items():
        with under_key(f"{role}_split"):
            collection.judged(split)
    if len(set(roles.values())) < len(roles):
        raise PriorlabError("one split cannot play two roles: its labels would leak")
    if not roles and len(collection.splits) == 1:
        return {"test": collection.splits[0]}
    for role, names in _USUAL_NAMES.items():
        if role not in roles and (found := [n for n in names if n in collection.splits and n not in roles.values()]):
            roles[role] = found[0]
    if len(collection.splits) > 1 and not roles.keys() & {"train", "dev"} and not config.test_split:
        raise PriorlabError(
            f"the splits are {', '.join(collection.splits)}; give their roles with --train-split and --test-split"
        )
    return roles


def _shuffled(queries: Queries) -> np.ndarray:
    return np.argsort(text_keys(queries.ids))


def _carved(part: Part, trains_priors: bool) -> tuple[Part, Part]:
    """Train and dev. Dev takes the latest queries, or all of them if no prior needs training."""
    if not trains_priors:
        return part, part
    if len(part.queries) < 2:
        raise PriorlabError("training needs at least two judged queries")
    shuffled = _shuffled(part.queries)
    by_time = shuffled[np.argsort(part.queries.context.times[shuffled], kind="stable")]
    dev = Part(part.split, part.queries[by_time[-max(1, round(DEV_SHARE * len(by_time))) :]])
    return part.without(dev), dev


def _apart(part: Part, held_out: Part) -> Part:
    kept = part.without(held_out)
    if not len(kept.queries):
        raise PriorlabError(f"every query of {part.split} is also in {held_out.split}; splits must differ")
    if in_both := len(part.queries) - len(kept.queries):
        notice(f"{in_both:,} queries of {part.split} are also in {held_out.split}, and are used only there")
    return kept

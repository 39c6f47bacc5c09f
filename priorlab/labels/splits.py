"""Which queries fit the priors, which fit λ, and which are held out. No grade is read here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from pydantic import Field

from priorlab.core.console import log, notice
from priorlab.core.errors import PriorlabError, under_key
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.data.source import AS_LIST, Source
from priorlab.metrics.judgments import Judgments
from priorlab.storage.digest import text_keys

Role = Literal["train", "dev", "test"]
# How a run is measured: on named splits, by a model for each fold of one split, or on a log's held-out searches.
PlanKind = Literal["splits", "cross-fitting", "held-out searches"]
_USUAL_NAMES = {"train": ("train", "training"), "dev": ("dev", "validation", "valid", "val"), "test": ("test",)}


class Splitting(Source):
    """The keys of a config that give queries their roles."""

    train_split: str | None = None  # the split that fits the priors; by default, the one named train
    dev_split: str | None = None  # the split that fits λ; by default, the one named dev or validation
    test_split: str | None = None  # the split that `evaluate` measures; by default, the one named test
    folds: Annotated[int, Field(ge=2, le=100)] = 5  # the number of folds when a single split is cross-fitted
    where: dict[str, Annotated[list[str], AS_LIST]] = {}  # keep only the queries whose field has one of these values


@dataclass(frozen=True)
class Part:
    """Some queries, and the split that judges them, if any does."""

    split: str | None
    queries: Queries
    role: Role | None = None  # which its partition gives it

    @classmethod
    def empty(cls, collection: Collection) -> "Part":
        return cls(None, collection.queries[np.zeros(0, int)])

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, positions: np.ndarray) -> "Part":
        return replace(self, queries=self.queries[positions])

    def judgments(self, collection: Collection) -> Judgments:
        qrels = collection.judged(self.split) if self.split else collection.qrels.clear()
        return Judgments.of(qrels, self.queries, collection.corpus)

    def without(self, other: "Part") -> "Part":
        return self[np.flatnonzero(other.queries.positions_of(self.queries.ids) < 0)]


class Partition:
    """The queries of each role. Where no dev split was named, dev is drawn from train.

    Each of the `folds` of such a dev is scored by priors that were fitted without it. The last has the latest queries.
    """

    def __init__(self, train: Part, dev: Part, test: Part, folds: Sequence[Part] = ()) -> None:
        self.train = replace(train, role="train")
        self.dev = replace(dev, role="dev")
        self.test = replace(test, role="test")
        self.folds = list(folds)

    @property
    def parts(self) -> dict[str, Part]:
        return {"train": self.train, "dev": self.dev, "test": self.test}

    @property
    def has_own_dev(self) -> bool:
        """Whether no dev query is a training query too."""
        return len(self.dev.without(self.train)) == len(self.dev)

    @property
    def how_dev_is_scored(self) -> str:
        how = f"{len(self.folds)} folds" if len(self.folds) > 1 else f"{len(self.dev):,} held out"
        return f"λ is chosen on {how} of the {len(self.train):,} training queries. The served priors saw them all."

    def holding_out(self, dev: Part) -> "Partition":
        return Partition(self.train.without(dev), dev, self.test)

    def state(self) -> dict[str, Any]:
        parts = {
            role: {"split": part.split, "queries": part.queries.ids.to_list()} for role, part in self.parts.items()
        }
        return parts | {"folds": [fold.queries.ids.to_list() for fold in self.folds]}

    @classmethod
    def restore(cls, state: dict[str, Any], queries: Queries) -> "Partition":
        def part(role: str, ids: list[str]) -> Part:
            return Part(state[role]["split"], queries.with_ids(pl.Series(ids, dtype=pl.String)))

        train, dev, test = (part(role, state[role]["queries"]) for role in ("train", "dev", "test"))
        return cls(train, dev, test, [part("train", ids) for ids in state["folds"]])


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


def roles_of_splits(collection: Collection, config: Splitting) -> dict[str, str]:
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


def _apart(part: Part, held_out: Part) -> Part:
    kept = part.without(held_out)
    if not len(kept.queries):
        raise PriorlabError(f"every query of {part.split} is also in {held_out.split}; splits must differ")
    if in_both := len(part.queries) - len(kept.queries):
        notice(f"{in_both:,} queries of {part.split} are also in {held_out.split}, and are used only there")
    return kept


def named_parts(collection: Collection, config: Splitting) -> dict[str, Part]:
    """Each split that has a role, by that role."""
    roles = roles_of_splits(collection, config)
    return {role: whole_split(collection, split, config.where) for role, split in roles.items()}


def partitions_of(parts: dict[str, Part], nothing: Part, folds: int) -> list[Partition]:
    """The served model's partition; then, for a single split, one for each fold."""
    test = parts.get("test", nothing)
    if list(parts) == ["test"]:
        return _cross_fitted(test, nothing, folds)
    if "train" in parts and "dev" in parts:
        dev = _apart(parts["dev"], test)
        return [Partition(_apart(_apart(parts["train"], test), dev), dev, test)]
    others = _apart(parts["train"] if "train" in parts else parts["dev"], test)
    return [Partition(others, others, test)]


def shuffled(queries: Queries) -> np.ndarray:
    """Their positions, in an order that depends on their ids alone."""
    return np.argsort(text_keys(queries.ids))


def _cross_fitted(whole: Part, nothing: Part, folds: int) -> list[Partition]:
    if len(whole) < 2 * folds:
        raise PriorlabError(
            f"{len(whole)} judged queries are too few for {folds} folds, which need {2 * folds}; "
            "judge more, or pass a smaller --folds"
        )
    log.info("One split: its figures are cross-fitted over %d folds of queries.", folds)
    turn = np.argsort(shuffled(whole.queries)) % folds
    tests = [nothing, *(whole[np.flatnonzero(turn == fold)] for fold in range(folds))]
    return [Partition(whole.without(test), whole.without(test), test) for test in tests]

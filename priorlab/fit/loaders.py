"""Batches in order. All processes draw the same ones, and each takes its own queries of every batch."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from lightning import Trainer

from priorlab.core.arrays import slices
from priorlab.fit.examples import Batch, Examples
from priorlab.settings.sections import Training

_CELLS_IN_ORDER = 200_000

_MOST_STEPS = 400  # an epoch. Each updates every offset, so more would cost queries × documents.
_SHALLOW = 50  # candidates a query, up to which a step's fixed cost is most of its time


class ShuffledBatches:
    """A batch follows from the seed, the epoch and the step alone, so a resumed fit meets the same ones."""

    def __init__(
        self, examples: Examples, queries: np.ndarray, settings: Training, seed: int, trainer: Trainer
    ) -> None:
        self.examples, self.queries = examples, queries
        self.sample, self.seed, self.trainer = settings.sample, seed, trainer
        self.per_epoch = min(settings.queries_per_epoch or len(queries), len(queries))
        usual = int(np.clip(len(queries) // 25, 4, 32))
        if examples.lists.valid.shape[1] <= _SHALLOW and not settings.sample:
            usual = int(np.clip(self.per_epoch // 100, usual, 128))
        batch_size = settings.batch_size or max(usual, self.per_epoch // _MOST_STEPS)
        self.steps = slices(self.per_epoch, batch_size)

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.trainer.current_epoch
        first_step = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready  # not 0 when resumed mid-epoch
        shuffled = self._queries_of(epoch)
        own = _own_queries(self.trainer)
        for step in range(first_step, len(self.steps)):
            queries = shuffled[self.steps[step]]
            columns = None
            if self.sample:
                random = np.random.default_rng([self.seed, epoch, step, 2])
                columns = self._sampled_columns(queries, self.sample, random)[own]
            batch = self.examples.batch(queries[own], columns)
            batch.size, batch.training_queries = len(queries), len(self.queries)
            yield batch

    def _queries_of(self, epoch: int) -> np.ndarray:
        """Short epochs go on through one shuffle, so that every query is met before any is met twice."""
        turn, start = divmod(epoch * self.per_epoch, len(self.queries))
        shuffles = [np.random.default_rng([self.seed, n, 1]).permutation(self.queries) for n in (turn, turn + 1)]
        return np.concatenate(shuffles)[start : start + self.per_epoch]

    def _sampled_columns(self, queries: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
        """At random: relevant ones for up to half of the places, then the others."""
        lists = self.examples.lists
        is_relevant = lists.targets[queries] >= 0.5
        draws = random.random(is_relevant.shape)
        turn = np.where(is_relevant, draws, 2).argsort(1).argsort(1)
        priority = np.zeros(draws.shape)
        priority[is_relevant] = 1
        priority[is_relevant & (turn < size // 2)] = -1
        priority[~lists.valid[queries]] += 2
        return np.argsort(priority + draws, 1)[:, :size]


class BatchesInOrder:
    """Every query once: a batch is never padded to divide it evenly. `make` gives the batch of some queries."""

    def __init__(self, make: Callable[[np.ndarray], Any], shape: tuple[int, ...], trainer: Trainer) -> None:
        self.make, self.trainer = make, trainer
        self.steps = slices(shape[0], max(1, _CELLS_IN_ORDER // shape[1]))

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Any]:
        for step in self.steps:
            yield self.make(np.arange(step.start, step.stop)[_own_queries(self.trainer)])


class OneBatch:
    def __init__(self, batch: Any, examples: Examples | None = None) -> None:
        self.batch, self.examples = batch, examples

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Any]:
        yield self.batch


def _own_queries(trainer: Trainer) -> slice:
    return slice(trainer.global_rank, None, trainer.world_size)

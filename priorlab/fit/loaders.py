"""The one DataLoader. All processes draw the same batches, and each takes its own queries of every batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler, SequentialSampler

from priorlab.core.arrays import slices
from priorlab.data.corpus import read_texts
from priorlab.fit.batch import Batch
from priorlab.posterior.stage import Request
from priorlab.priors.text.base import Tokeniser
from priorlab.settings.sections import Training

_CELLS_IN_ORDER = 200_000

_MOST_STEPS = 400  # an epoch. Each updates every offset, so more would cost queries × documents.
_SHALLOW = 50  # candidates a query, up to which a step's fixed cost is most of its time


@dataclass(frozen=True)
class Tokenising(Dataset):
    """What a worker does to a batch. It holds no table of the corpus, so it is cheap to start."""

    text_file: Path | None = None
    tokenisers: Mapping[str, Tokeniser] | None = None

    def __getitem__(self, batch: Any) -> Any:
        for name, tokeniser in (self.tokenisers or {}).items():
            assert self.text_file
            batch.features[name] += map(torch.from_numpy, tokeniser(read_texts(self.text_file, batch.spans)))
        return batch


class Batches(DistributedSampler, SequentialSampler):
    """It yields whole batches, already divided among the processes, so Lightning leaves it alone."""

    def __init__(self, count: int, make: Callable[[int], Any], first: Callable[[], int] = int) -> None:
        self.count, self.make, self.first = count, make, first

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return map(self.make, range(self.first(), self.count))


def loader(batches: Batches, work: Tokenising | None = None, workers: int = 0, pins: bool = False) -> DataLoader:
    return DataLoader(
        work or Tokenising(),
        batch_size=None,
        sampler=batches,
        collate_fn=_as_it_is,
        num_workers=workers,
        pin_memory=pins,
        generator=torch.Generator(),  # or it would draw from dropout's, and a resumed fit would differ
    )


def one_batch(batch: Any) -> DataLoader:
    return loader(Batches(1, lambda _: batch))


def in_order(make: Callable[[np.ndarray], Any], shape: tuple[int, ...], trainer: Trainer) -> DataLoader:
    """Every query once: a batch is never padded to divide it evenly. `make` gives the batch of some queries."""
    steps = slices(shape[0], max(1, _CELLS_IN_ORDER // shape[1]))
    return loader(
        Batches(len(steps), lambda n: make(np.arange(steps[n].start, steps[n].stop)[_share_of_process(trainer)]))
    )


class Shuffled:
    """A batch follows from the seed, the epoch and the step alone, so a resumed fit meets the same ones."""

    def __init__(
        self,
        whole: Batch,
        request: Request,
        trained: Sequence[str],
        settings: Training,
        seed: int,
        trainer: Trainer,
        reads_texts: bool,
    ) -> None:
        self.whole, self.request, self.trained = whole, request, trained
        self.reads_texts = reads_texts
        self.sample, self.seed, self.trainer = settings.sample, seed, trainer
        self.per_epoch = min(settings.queries_per_epoch or len(whole), len(whole))
        usual = int(np.clip(len(whole) // 25, 4, 32))
        if whole.rows.shape[1] <= _SHALLOW and not settings.sample:
            usual = int(np.clip(self.per_epoch // 100, usual, 128))
        batch_size = settings.batch_size or max(usual, self.per_epoch // _MOST_STEPS)
        if settings.steps_per_epoch:
            self.per_epoch = settings.steps_per_epoch * settings.accumulate_grad_batches * batch_size
        self.steps = slices(self.per_epoch, batch_size)
        self._order = -1, np.arange(0)

    def batches(self) -> Batches:
        return Batches(len(self.steps), self._batch, self._first_step)

    def _first_step(self) -> int:
        """Not 0 when resumed mid-epoch."""
        ready = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
        return ready if ready < len(self.steps) else 0

    def _batch(self, step: int) -> Batch:
        epoch = 0 if self.trainer.overfit_batches else self.trainer.current_epoch  # type: ignore[attr-defined]
        queries, share = self._queries_of(epoch)[self.steps[step]], _share_of_process(self.trainer)
        if self.sample:
            random = np.random.default_rng([self.seed, epoch, step, 2])
            columns = self._sampled_columns(queries, self.sample, random)
            batch = self.whole.select(queries[share], columns[share]).with_features(self.trained, self.request)
        else:
            batch = self.whole.select(queries[share])
        batch.size = len(queries)
        if self.reads_texts:
            batch.spans = self.request.priors.evidence.corpus.text_spans(np.unique(batch.rows[batch.present]))
        return batch

    def _queries_of(self, epoch: int) -> np.ndarray:
        """Short epochs go on through one shuffle, so that every query is met before any is met twice."""
        if self._order[0] != epoch:
            turn, start = divmod(epoch * self.per_epoch, len(self.whole))
            turns = range(turn, turn + 2 + self.per_epoch // len(self.whole))
            shuffles = [np.random.default_rng([self.seed, n, 1]).permutation(len(self.whole)) for n in turns]
            self._order = epoch, np.concatenate(shuffles)[start : start + self.per_epoch]
        return self._order[1]

    def _sampled_columns(self, queries: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
        """At random: relevant ones for up to half of the places, then the others."""
        is_relevant = self.whole.targets.numpy()[queries] >= 0.5
        draws = random.random(is_relevant.shape)
        turn = np.where(is_relevant, draws, 2).argsort(1).argsort(1)
        priority = np.zeros(draws.shape)
        priority[is_relevant] = 1
        priority[is_relevant & (turn < size // 2)] = -1
        priority[~self.whole.valid.numpy()[queries]] += 2
        return np.argsort(priority + draws, 1)[:, :size]


def _as_it_is(batch: Any) -> Any:
    return batch


def _share_of_process(trainer: Trainer) -> slice:
    return slice(trainer.global_rank, None, trainer.world_size)

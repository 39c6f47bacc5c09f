"""Batches of queries for fitting priors. All processes draw the same batches, and each takes its share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule

from priorlab.build.settings import Training
from priorlab.core.arrays import allocate, query_chunks, slices
from priorlab.core.candidates import Candidates
from priorlab.core.context import Context
from priorlab.fit.lists import Lists
from priorlab.metrics.judgments import Judgments
from priorlab.priors.base import Prior, as_tensor

_DEV_CELLS = 200_000


@dataclass(frozen=True)
class Examples:
    """One split. Every array is [queries, depth, ...], and lies on disk once it is large."""

    rows: np.ndarray
    grades: np.ndarray
    lists: Lists
    features: dict[str, list[np.ndarray]]
    judgments: Judgments

    def batch(self, queries: np.ndarray, columns: np.ndarray | None = None) -> dict[str, Any]:
        """Features come flat, for the cells that `present` marks."""
        cells = queries if columns is None else (queries[:, None], columns)
        present = self.rows[cells] >= 0
        arrays = {"columns": self.lists.columns, "gains": self.lists.gains, "valid": self.lists.valid}
        return {name: as_tensor(array[cells]) for name, array in arrays.items()} | {
            "present": torch.tensor(present),
            "features": {
                name: [as_tensor(a[cells][present]) for a in arrays] for name, arrays in self.features.items()
            },
        }

    def judged(self, queries: np.ndarray) -> np.ndarray:
        """[queries, any]: all their grades, padded with NaN. `queries` are in rising order."""
        own = np.isin(self.judgments.query, queries)
        query, grades = np.searchsorted(queries, self.judgments.query[own]), self.judgments.grades[own]
        packed = Candidates.from_pairs(len(queries), query, np.zeros(len(query), np.int32), grades)
        return np.where(packed.valid, packed.scores, np.nan)


def candidate_features(prior: Prior, rows: np.ndarray, context: Context) -> list[np.ndarray]:
    stored: list[np.ndarray] = []
    for chunk in query_chunks(rows.shape):
        present = rows[chunk] >= 0
        arrays = prior.arrays(rows[chunk][present], context[chunk][np.nonzero(present)[0]])
        kinds = [np.float32 if array.dtype.kind == "f" else array.dtype for array in arrays]
        stored = stored or [allocate((*rows.shape, *a.shape[1:]), kind) for a, kind in zip(arrays, kinds, strict=True)]
        for whole, array in zip(stored, arrays, strict=True):
            whole[chunk][present] = array
    return stored


class _Batches:
    def __init__(self, make: Any, parts: Sequence[Any]) -> None:
        self.make, self.parts = make, parts

    def __len__(self) -> int:
        return len(self.parts)

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        return map(self.make, self.parts)


class CandidateData(LightningDataModule):
    def __init__(self, train: Examples, dev: Examples, settings: Training, seed: int) -> None:
        super().__init__()
        self.train, self.dev, self.settings, self.seed = train, dev, settings, seed
        is_pointwise = settings.loss == "pointwise"  # which also learns from queries with no relevant candidate
        self.queries = np.flatnonzero(train.lists.valid.any(1)) if is_pointwise else train.lists.informative()
        self.batch_size = settings.batch_size or int(np.clip(len(self.queries) // 25, 4, 32))
        self.epochs_done = 0

    def train_dataloader(self) -> _Batches:
        random = np.random.default_rng([self.seed, self.epochs_done])
        count = min(self.settings.queries_per_epoch or len(self.queries), len(self.queries))
        # Short epochs go on through one shuffle, so that every query is met before any is met twice.
        steps = np.arange(self.epochs_done * count, (self.epochs_done + 1) * count)
        rounds, places = np.divmod(steps, len(self.queries))
        shuffles = {r: np.random.default_rng([self.seed, r, 1]).permutation(self.queries) for r in set(rounds.tolist())}
        shuffled = np.array([shuffles[r][place] for r, place in zip(rounds.tolist(), places, strict=True)])

        def make(part: slice) -> dict[str, Any]:
            queries = shuffled[part]
            columns = self._sample(queries, random)[self._share] if self.settings.sample else None
            return self.train.batch(queries[self._share], columns) | {"size": len(queries)}

        return _Batches(make, slices(count, self.batch_size))

    def val_dataloader(self) -> _Batches:
        def make(part: slice) -> dict[str, Any]:
            queries = np.arange(part.start, part.stop)[self._share]  # never padded, so no query counts twice
            labels = {
                "rows": self.dev.rows[queries],
                "grades": self.dev.grades[queries],
                "judged": self.dev.judged(queries),
            }
            return self.dev.batch(queries) | {name: torch.tensor(array) for name, array in labels.items()}

        return _Batches(make, slices(len(self.dev.rows), max(1, _DEV_CELLS // self.dev.rows.shape[1])))

    @property
    def _share(self) -> slice:
        return slice(self.trainer.global_rank, None, self.trainer.world_size) if self.trainer else slice(None)

    def _sample(self, queries: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Columns at random: relevant ones for up to half of the places, then the others."""
        size, lists = self.settings.sample or 0, self.train.lists
        relevant, draws = lists.gains[queries] >= 0.5, random.random(lists.gains[queries].shape)
        turn = np.argsort(np.argsort(np.where(relevant, draws, 2), 1), 1)
        priority = np.where(relevant, np.where(turn < size // 2, -1, 1), 0) + 2 * ~lists.valid[queries]
        return np.argsort(priority + draws, 1)[:, :size]

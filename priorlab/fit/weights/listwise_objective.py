"""The listwise loss as a function of a composer's coefficients, with its gradient written out.

It equals `losses.listwise` of `Composer.forward`. Cross-validation calls it hundreds of times, and autograd is many
times slower on so few numbers.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from priorlab.core.arrays import query_chunks
from priorlab.fit.lists import Lists
from priorlab.losses import LOG_TYPICAL_PROBABILITY

_KEPT_CELLS = 10_000_000  # past this, chunks are read from the lists again on each call


@dataclass(frozen=True)
class _Chunk:
    columns: np.ndarray  # [terms, queries · depth]
    barrier: np.ndarray  # [queries, depth]: the log of how many candidates each counts for
    query: np.ndarray  # of each positive
    cell: np.ndarray  # its place in the flat lists
    worth: np.ndarray  # its weight, times its share of its query's targets
    focus: float

    @classmethod
    def of(cls, lists: Lists, queries: np.ndarray) -> "_Chunk":
        targets = lists.targets[queries]
        cell = np.flatnonzero(targets)
        query = cell // targets.shape[1]
        worth = targets.ravel()[cell] / targets.sum(1, dtype=float)[query]
        worth *= lists.label_weights(queries).ravel()[cell]
        columns = np.ascontiguousarray(lists.columns[queries].reshape(targets.size, -1).T)
        barrier = np.where(lists.valid[queries], lists.log_offsets(queries) / (1 - lists.focus), np.float32("-inf"))
        return cls(columns, barrier, query, cell, worth, lists.focus)

    def losses_and_gradient(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query's loss, and the gradient of their sum."""
        logits = ((coefficients / (1 - self.focus)).astype(np.float32) @ self.columns).reshape(self.barrier.shape)
        logits += self.barrier
        logits -= logits.max(1, keepdims=True)
        odds = np.maximum(logits, np.float32(-60))  # smaller ones are subnormal, which is slow
        np.exp(odds, out=odds)
        totals = odds.sum(1).astype(float)
        log_probabilities = logits.ravel()[self.cell] - np.log(totals)[self.query]
        relative = log_probabilities - LOG_TYPICAL_PROBABILITY
        focus = np.exp(self.focus * relative)
        rewards = (focus - 1) / self.focus if self.focus else log_probabilities
        losses = -np.bincount(self.query, self.worth * rewards, len(totals))
        pull = self.worth * focus  # on each positive's logit; its query's softmax pushes back as hard
        odds *= (np.bincount(self.query, pull, len(totals)) / totals).astype(np.float32)[:, None]
        odds.ravel()[self.cell] -= pull
        return losses, (self.columns @ odds.ravel()).astype(float) / (1 - self.focus)


class ListwiseObjective:
    """Over some informative queries of the lists."""

    def __init__(self, lists: Lists, queries: np.ndarray) -> None:
        self.lists, self.queries = lists, queries
        self._kept = list(self._read()) if len(queries) * lists.targets.shape[1] <= _KEPT_CELLS else None

    def __call__(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean loss and its gradient."""
        losses, gradients = zip(*self._results(coefficients), strict=True)
        return float(np.concatenate(losses).mean()), np.sum(gradients, 0) / len(self.queries)

    def losses(self, coefficients: np.ndarray) -> np.ndarray:
        """Of each query."""
        return np.concatenate([losses for losses, _ in self._results(coefficients)])

    def _results(self, coefficients: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [chunk.losses_and_gradient(coefficients) for chunk in self._kept or self._read()]

    def _read(self) -> Iterator[_Chunk]:
        for part in query_chunks((len(self.queries), self.lists.targets.shape[1])):
            yield _Chunk.of(self.lists, self.queries[part])

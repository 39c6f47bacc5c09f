"""A role's queries as arrays, and the batches that a `PriorModule` is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from priorlab.core.arrays import allocate, query_chunks, spread
from priorlab.core.context import Context
from priorlab.fit.labelled import Labelled
from priorlab.fit.lists import Lists
from priorlab.fit.pool import Pool
from priorlab.priors.base import Prior, as_tensor

_APPEAL = 4


@dataclass
class Batch:
    """Tensors are [queries, depth] unless said."""

    columns: Tensor  # [queries, depth, 1 + frozen priors]: the likelihood's and their standardised scores
    features: dict[str, list[Tensor]]  # of each prior in training, flat, for the cells that `present` marks
    present: Tensor  # False for padding
    targets: Tensor
    weights: Tensor | None  # None is 1 for all
    valid: Tensor  # the candidates that a loss counts
    counts: Tensor | None = None  # in a pool, how many candidates each stands for
    weighs_exposure: bool = False  # whether each weight is the inverse of how often its result was looked at
    evidence: Tensor | None = None  # [queries]: how many observations each is worth; None is as many for all
    size: int = 0  # in training, the queries of this step in all processes together
    training_queries: int = 0  # in training, how many there are in all
    # For a prior whose features are given once a document: each present cell's place among them.
    places: dict[str, Tensor] = field(default_factory=dict)
    spans: list[tuple[int, int]] = field(default_factory=list)  # of its distinct rows' texts, for a worker to read
    labelled: Labelled | None = None  # outside training, the queries themselves


@dataclass(frozen=True)
class Examples:
    """Every array is [queries, depth, ...], and lies on disk once it is large."""

    labelled: Labelled
    lists: Lists
    features: dict[str, list[np.ndarray]]
    reads_texts: bool = False  # whether its batches say where their texts lie

    @classmethod
    def of(
        cls, labelled: Labelled, trained: Sequence[str], frozen: Sequence[str], spreads: Sequence[float] = ()
    ) -> "Examples":
        """With the features of the `trained` priors, and the scores of the `frozen` ones."""
        request, rows = labelled.request, labelled.ranking.rows
        columns = _columns(labelled, frozen)
        features = {name: candidate_features(request.priors[name], rows, request.context) for name in trained}
        return cls(labelled, Lists.of(columns, rows, labelled.targets, spreads), features)

    @classmethod
    def pooled(cls, whole: Labelled, trained: Sequence[str], frozen: Sequence[str], size: int, seed: int) -> "Examples":
        """Of a `Pool` of each query's candidates."""
        grades = whole.targets.values.grades_of(whole.ranking.rows)
        valid = np.isfinite(grades) if whole.targets.skips_unlabelled else whole.ranking.valid
        # Priors lift the documents that are often relevant, so those make up most of each list's softmax.
        rows = whole.ranking.rows
        times_relevant = np.bincount(rows[grades > 0], minlength=rows.max() + 1).astype(np.float32)
        pool = Pool.draw(grades > 0, valid, size, seed, (1 + _APPEAL * times_relevant)[rows])
        # The whole lists' spreads, so that training starts from the same scales with a pool as without.
        spreads = [spread(column, whole.ranking.valid) for column in _columns(whole, frozen)]
        labelled = Labelled(whole.request, whole.ranking.take(pool.columns), whole.targets, whole.curve)
        examples = cls.of(labelled, trained, frozen, spreads)
        return replace(examples, lists=replace(examples.lists, counts=pool.counts))

    def batch(self, queries: np.ndarray, columns: np.ndarray | None = None) -> Batch:
        cells = queries if columns is None else (queries[:, None], columns)
        lists, present = self.lists, self.labelled.ranking.rows[cells] >= 0
        places = np.arange(present.shape[1]) if columns is None else columns
        flat = (queries[:, None] * lists.valid.shape[1] + places)[present]
        features = {name: [_taken(array, flat) for array in arrays] for name, arrays in self.features.items()}
        return Batch(
            spans=self._spans(self.labelled.ranking.rows[cells][present]),
            columns=as_tensor(lists.columns[cells]),
            features=features,
            present=torch.tensor(present),
            targets=as_tensor(lists.targets[cells]),
            weights=None if lists.weights is None else as_tensor(lists.weights[cells]),
            valid=as_tensor(lists.valid[cells]),
            counts=None if lists.counts is None else as_tensor(lists.counts[cells]),
            weighs_exposure=lists.weighs_exposure,
            evidence=None if lists.evidence is None else as_tensor(lists.evidence[queries]),
        )

    def labelled_batch(self, queries: np.ndarray) -> Batch:
        batch = self.batch(queries)
        batch.labelled = self.labelled[queries]
        return batch

    def sampled_batch(self, queries: np.ndarray, columns: np.ndarray, trained: Sequence[str]) -> Batch:
        """Of examples that hold no features: only those of these candidates are computed."""
        batch, request = self.batch(queries, columns), self.labelled.request
        listed = self.labelled.ranking.rows[queries[:, None], columns]
        rows, context = listed[listed >= 0], self._context[queries[np.nonzero(listed >= 0)[0]]]
        batch.features = {n: [as_tensor(array) for array in request.priors[n].arrays(rows, context)] for n in trained}
        return batch

    @cached_property
    def _context(self) -> Context:
        return self.labelled.request.context

    def _spans(self, rows: np.ndarray) -> list[tuple[int, int]]:
        return self.labelled.request.priors.evidence.corpus.text_spans(np.unique(rows)) if self.reads_texts else []

    def whole_batch(self, queries: np.ndarray, trained: Sequence[str]) -> Batch:
        """Of examples that hold no features. A prior that is the same for every request is run once a document."""
        batch, request, listed = self.batch(queries), self.labelled.request, self.labelled.ranking.rows[queries]
        rows, context = listed[listed >= 0], request.context[queries[np.nonzero(listed >= 0)[0]]]
        distinct, first, places = np.unique(rows, return_index=True, return_inverse=True)
        is_one_moment = bool((context.times == context.times[0]).all())
        for name in trained:
            prior = request.priors[name]
            if prior.uses_user or prior.uses_intent or (prior.uses_time and not is_one_moment):
                arrays = prior.arrays(rows, context)
            else:
                arrays, batch.places[name] = prior.arrays(distinct, context[first]), torch.tensor(places)
            batch.features[name] = [as_tensor(array) for array in arrays]
        batch.size = batch.training_queries = len(queries)
        return batch


def candidate_features(prior: Prior, rows: np.ndarray, context: Context) -> list[np.ndarray]:
    """A prior's features of [queries, depth] rows."""
    stored: list[np.ndarray] = []
    for chunk in query_chunks(rows.shape):
        present = rows[chunk] >= 0
        arrays = prior.arrays(rows[chunk][present], context[chunk][np.nonzero(present)[0]])
        if not stored:
            stored = [_room_for(array, rows.shape) for array in arrays]
        for whole, array in zip(stored, arrays, strict=True):
            whole[chunk][present] = array
    return stored


def _columns(labelled: Labelled, frozen: Sequence[str]) -> list[np.ndarray]:
    return [labelled.fitting_scores(), *(labelled.request.prior(name, labelled.ranking.rows) for name in frozen)]


def _taken(feature: np.ndarray, cells: np.ndarray) -> Tensor:
    queries, depth, *widths = feature.shape
    return torch.from_numpy(np.asarray(feature).reshape(queries * depth, *widths).take(cells, 0))


def _room_for(feature: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    dtype = np.float32 if feature.dtype.kind == "f" else feature.dtype
    return allocate((*shape, *feature.shape[1:]), dtype)

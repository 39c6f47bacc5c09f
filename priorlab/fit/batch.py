"""Candidates with their features, targets and weights: what every loss is computed on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from priorlab.core.arrays import allocate, by_chunks, centred, query_chunks
from priorlab.core.context import Context
from priorlab.fit.labelled import Labelled
from priorlab.fit.negative_sample import NegativeSample
from priorlab.labels.targets import Targets
from priorlab.posterior.stage import Request
from priorlab.priors.base import Prior, feature_arrays


@dataclass
class Batch:
    """The input of a training step. Tensors are [queries, depth] unless stated. Large ones are memory-mapped."""

    queries: Tensor  # [queries]: their positions among their role's
    rows: Tensor  # each candidate's document; -1 is padding
    columns: Tensor  # [queries, depth, 1 + frozen priors]: the standardised scores, the likelihood's first
    targets: Tensor  # each candidate's grade or other target; 0 if it has none
    valid: Tensor  # the candidates that a loss counts
    query_weights: Tensor  # [queries]: each query's weight in the loss, with a mean of 1 over the split
    observations: float  # how many the role's queries hold in all, against which the penalties are weighed
    role_size: int  # how many of them hold any
    weights: Tensor | None = None  # each label's weight; None is 1 for all
    weighs_exposure: bool = False  # whether each weight is the inverse of its result's expected examinations
    counts: Tensor | None = None  # in a negative sample, how many candidates each stands for
    features: dict[str, list[Tensor]] = field(default_factory=dict)  # a table of inputs for each prior in training
    places: dict[str, Tensor] = field(default_factory=dict)  # each candidate's entry in that table; -1 is padding
    size: int = 0  # the queries of this step in all processes together
    spans: list[tuple[int, int]] = field(default_factory=list)  # of its distinct rows' texts, for a worker to read
    labelled: Labelled | None = None  # outside training, the queries themselves

    @classmethod
    def of(
        cls, scores: Sequence[np.ndarray], deviations: Sequence[float], rows: np.ndarray, labels: Targets
    ) -> "Batch":
        """Each of the `scores` is centred in its query, and divided by its standard deviation."""

        def standardised(chunk: slice) -> np.ndarray:
            present = rows[chunk] >= 0
            parts = [centred(column[chunk], present) / size for column, size in zip(scores, deviations, strict=True)]
            # Rounded, so that rescaling a column leaves no trace in its last bits.
            return np.stack(parts, -1).round(5).astype(np.float32)

        grades = labels.values.grades_of(rows)
        targets = by_chunks(rows.shape, lambda chunk: np.fmax(grades[chunk], 0).astype(np.float32))
        if labels.skips_unlabelled:
            valid = by_chunks(rows.shape, lambda chunk: np.isfinite(grades[chunk]))
        else:
            valid = by_chunks(rows.shape, lambda chunk: rows[chunk] >= 0)
        weights = labels.weights_of(rows)
        observations = _observations(targets, labels)
        typical = observations[observations > 0].mean() if observations.any() else 1.0
        return cls(
            queries=torch.arange(len(rows)),
            rows=torch.from_numpy(by_chunks(rows.shape, lambda chunk: rows[chunk].copy())),
            columns=torch.from_numpy(by_chunks(rows.shape, standardised)),
            targets=torch.from_numpy(targets),
            valid=torch.from_numpy(valid),
            query_weights=torch.tensor(observations / typical if labels.is_partial else np.ones(len(rows))).float(),
            observations=max(float(observations.sum()), 1e-9),
            role_size=int(np.count_nonzero(observations)),
            weights=None if weights is None else torch.from_numpy(weights.astype(np.float32, copy=False)),
            weighs_exposure=labels.is_partial,
            size=len(rows),
        )

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def present(self) -> Tensor:
        """False for padding."""
        return self.rows >= 0

    def pin_memory(self) -> "Batch":
        """For a DataLoader: a copy to a GPU from such memory waits for nothing."""
        from lightning_utilities import apply_to_collection

        return apply_to_collection(self, Tensor, lambda tensor: tensor.pin_memory())

    def informative(self) -> np.ndarray:
        """The queries that have a relevant candidate, and something to rank it against."""
        return np.flatnonzero((self.targets.numpy().max(1) > 0) & (self.valid.numpy().sum(1) > 1))

    def select(self, queries: np.ndarray, columns: np.ndarray | None = None) -> "Batch":
        """Some of its queries, and of each perhaps only the candidates in some [queries, any] columns."""
        depth = self.rows.shape[1] if columns is None else columns.shape[1]

        def taken(tensor: Tensor) -> Tensor:
            def of_chunk(chunk: slice) -> np.ndarray:
                cells = queries[chunk] if columns is None else (queries[chunk, None], columns[chunk])
                return tensor.numpy()[cells]

            return torch.from_numpy(by_chunks((len(queries), depth), of_chunk))

        features, places = {}, {}
        for name, table in self.features.items():
            old_places = taken(self.places[name]).numpy()
            entries = np.unique(old_places[old_places >= 0])
            features[name] = [torch.from_numpy(feature.numpy()[entries]) for feature in table]
            places[name] = torch.from_numpy(np.where(old_places >= 0, np.searchsorted(entries, old_places), -1))
        return replace(
            self,
            queries=self.queries[queries],
            rows=taken(self.rows),
            columns=taken(self.columns),
            targets=taken(self.targets),
            valid=taken(self.valid),
            query_weights=self.query_weights[queries],
            weights=None if self.weights is None else taken(self.weights),
            counts=None if self.counts is None else taken(self.counts),
            features=features,
            places=places,
            size=len(queries),
        )

    def with_sampled_negatives(self, queries: np.ndarray, size: int) -> "Batch":
        """These queries, each with a sample of `size` candidates that stands for its whole list."""
        if size >= self.rows.shape[1]:
            return self.select(queries)
        sample = NegativeSample.draw(self.rows.numpy(), self.targets.numpy(), self.valid.numpy(), queries, size)
        return replace(self.select(queries, sample.columns), counts=torch.from_numpy(sample.counts))

    def with_features(self, names: Sequence[str], request: Request) -> "Batch":
        """Of these priors. `request` has all the queries of the role."""
        rows, context = self.rows.numpy(), request.context[self.queries.numpy()]
        is_one_moment = len(np.unique(context.times)) <= 1
        features, places = {}, {}
        for name in names:
            prior = request.priors[name]
            if prior.uses_user or prior.uses_intent or (prior.uses_time and not is_one_moment):
                table, entries = _by_candidate(prior, rows, context)
            else:
                table, entries = _by_document(prior, rows, context)
            features[name], places[name] = [torch.from_numpy(array) for array in table], torch.from_numpy(entries)
        return replace(self, features=features, places=places)


def _observations(targets: np.ndarray, labels: Targets) -> np.ndarray:
    """How many each query holds: its clicks, or else its effective number of relevant candidates, (Σy)² / Σy²."""
    if labels.query_weights is not None:
        return labels.query_weights
    squares = np.einsum("qd,qd->q", targets, targets, dtype=float)
    return targets.sum(1, dtype=float) ** 2 / np.where(squares > 0, squares, 1)


def _by_document(prior: Prior, rows: np.ndarray, context: Context) -> tuple[list[np.ndarray], np.ndarray]:
    """For a prior that gives a document the same value in every query."""
    distinct = np.unique(np.concatenate([np.unique(rows[chunk]) for chunk in query_chunks(rows.shape)]))
    distinct = distinct[distinct >= 0]
    arrays = feature_arrays(prior, distinct, context[np.zeros(len(distinct), int)])
    places = by_chunks(rows.shape, lambda chunk: np.where(rows[chunk] >= 0, np.searchsorted(distinct, rows[chunk]), -1))
    return [array.astype(_stored_type(array)) for array in arrays], places


def _by_candidate(prior: Prior, rows: np.ndarray, context: Context) -> tuple[list[np.ndarray], np.ndarray]:
    count = sum(int((rows[chunk] >= 0).sum()) for chunk in query_chunks(rows.shape))
    table: list[np.ndarray] = []
    places, start = allocate(rows.shape, np.int64), 0
    for chunk in query_chunks(rows.shape):
        present = rows[chunk] >= 0
        arrays = feature_arrays(prior, rows[chunk][present], context[chunk][np.nonzero(present)[0]])
        table = table or [allocate((count, *array.shape[1:]), _stored_type(array)) for array in arrays]
        end = start + int(present.sum())
        for feature, array in zip(table, arrays, strict=True):
            feature[start:end] = array
        places[chunk] = -1
        places[chunk][present] = np.arange(start, end)
        start = end
    return table, places


def _stored_type(feature: np.ndarray) -> np.dtype:
    """Floats become float32, as parameters are."""
    return np.dtype(np.float32) if feature.dtype.kind == "f" else feature.dtype

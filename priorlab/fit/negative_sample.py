"""A negative sample: some candidates of each deep list, which stand for all of it in the listwise loss."""

from dataclasses import dataclass

import numpy as np

from priorlab.core.arrays import by_chunks, query_chunks

_CELLS, _LEAST_SIZE = 200_000, 100  # in all the lists, and in each
_APPEAL = 4  # of each query that a document is relevant to


def negative_sample_size(valid: np.ndarray, queries: np.ndarray, least: int = _LEAST_SIZE) -> int:
    """For these queries' lists. It follows their mean length, so that one long list does not widen all the others."""
    count = max(1, len(queries))
    mean_length = valid.sum(1)[queries].sum() / count
    return int(min(max(least, _CELLS // count), 30 + 2 * mean_length))


@dataclass(frozen=True)
class NegativeSample:
    columns: np.ndarray  # [queries, size], rising
    counts: np.ndarray  # [queries, size]: how many candidates each stands for

    @classmethod
    def draw(
        cls, rows: np.ndarray, targets: np.ndarray, valid: np.ndarray, queries: np.ndarray, size: int
    ) -> "NegativeSample":
        """The relevant candidates, in up to half of the places; the first quarter of `size` ranks; and some others.

        The draw has no seed of the user's, so that tabular priors and λ depend on the data alone.
        """
        random, depth = np.random.default_rng(0), rows.shape[1]
        # Priors lift the documents that are often relevant, so those make up most of each list's softmax.
        relevant = np.concatenate([rows[chunk][targets[chunk] > 0] for chunk in query_chunks(rows.shape)])
        appeals = 1 + _APPEAL * np.bincount(relevant, minlength=rows.max(initial=0) + 1).astype(np.float32)

        def drawn(chunk: slice) -> np.ndarray:
            is_valid, appeal = valid[queries[chunk]], appeals[rows[queries[chunk]]]
            is_relevant = is_valid & (targets[queries[chunk]] > 0)
            is_other = is_valid & ~is_relevant
            draws = 1 - random.random(is_valid.shape, np.float32)
            room = np.maximum(size // 2, size - is_other.sum(1))
            relevant_counts = _sampled(np.where(is_relevant, 1, 0), draws, room)
            room = size - (relevant_counts > 0).sum(1)
            is_top = is_other & (np.arange(depth) < size // 4)
            counts = relevant_counts + _sampled(np.where(is_top, np.inf, appeal * is_other), draws, room)
            # A short list is filled up with candidates that no loss counts.
            order = np.where(counts > 0, 0, np.where(is_valid, 2, 1))
            columns = np.sort(np.argsort(order.astype(np.int8), kind="stable")[:, :size])
            return np.stack([columns, np.take_along_axis(counts, columns, 1).clip(1)], -1)

        both = by_chunks((len(queries), depth), drawn)
        return cls(both[..., 0].astype(np.int64), both[..., 1].astype(np.float32))


def _sampled(appeals: np.ndarray, draws: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Priority sampling (Duffield et al., 2007) of `room` candidates a query: each one's count, and 0 if left out."""
    priorities = appeals / draws
    falling = np.pad(-np.sort(-priorities), ((0, 0), (0, 1)))
    bar = np.take_along_axis(falling, room[:, None].clip(max=appeals.shape[1]), 1)
    return np.where(priorities > bar, np.maximum(1, bar / np.where(appeals > 0, appeals, 1)), 0)

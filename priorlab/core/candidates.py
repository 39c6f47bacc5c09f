"""Ranked lists as arrays, and the one ordering."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from priorlab.core.arrays import by_chunks, query_chunks
from priorlab.core.errors import PriorlabError

PADDING = -1
MAX_CELLS = 2**30


def order(scores: np.ndarray, rows: np.ndarray, depth: int | None = None) -> np.ndarray:
    """Each query's columns by score down, then id down, as trec_eval ranks; with `depth`, only so many.

    Documents are numbered in the byte order of their ids, so rows compare as ids do.
    """
    if depth is not None and 4 * depth < scores.shape[1]:
        return by_chunks(scores.shape, lambda chunk: _first_columns(scores[chunk], rows[chunk], depth))
    return by_chunks(scores.shape, lambda chunk: _all_columns(scores[chunk], rows[chunk]))[:, :depth]


def _is_in_order(scores: np.ndarray, rows: np.ndarray) -> bool:
    def holds(chunk: slice) -> bool:
        above, below = scores[chunk, :-1], scores[chunk, 1:]
        return bool(np.all((above > below) | ((above == below) & (rows[chunk, :-1] >= rows[chunk, 1:]))))

    return all(map(holds, query_chunks(scores.shape)))


def _all_columns(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """NumPy's unstable sorts use SIMD, and two of them are quicker than one lexsort."""
    by_score = np.argsort(-scores).astype(np.int32)
    scores, rows = np.take_along_axis(scores, by_score, 1), np.take_along_axis(rows, by_score, 1)
    if _is_in_order(scores, rows):
        return by_score
    score_ranks = np.pad((scores[:, :-1] != scores[:, 1:]).cumsum(1), ((0, 0), (1, 0)))
    return np.take_along_axis(by_score, np.argsort((score_ranks << 32) - rows), 1)


def _first_columns(scores: np.ndarray, rows: np.ndarray, depth: int) -> np.ndarray:
    best = np.argpartition(-scores, depth - 1)[:, :depth].astype(np.int32)
    kept = np.take_along_axis(scores, best, 1)
    columns = np.take_along_axis(best, _all_columns(kept, np.take_along_axis(rows, best, 1)), 1)
    cut_in_a_tie = np.flatnonzero((scores >= kept[:, -1:]).sum(1) != depth)
    columns[cut_in_a_tie] = _all_columns(scores[cut_in_a_tie], rows[cut_in_a_tie])[:, :depth]
    return columns


@dataclass(frozen=True)
class Candidates:
    """Documents for each query, best first. Short lists end in padding: row -1, score -inf."""

    rows: np.ndarray  # [queries, depth] int32: each document's number in the corpus
    scores: np.ndarray  # [queries, depth] float64
    terms: Mapping[str, np.ndarray] = field(default_factory=dict)  # by name; they sum to the score
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # what stages note, such as probability

    @classmethod
    def empty(cls, queries: int, depth: int) -> "Candidates":
        shape = (queries, max(depth, 1))
        if shape[0] * shape[1] > MAX_CELLS:
            raise PriorlabError(
                f"{queries:,} queries at depth {depth:,} pass the limit of {MAX_CELLS:,} candidates; "
                "use fewer queries or a smaller depth"
            )
        return cls(np.full(shape, PADDING, np.int32), np.full(shape, -np.inf))

    @classmethod
    def from_pairs(cls, count: int, query: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> "Candidates":
        """Rank flat (query number, row, score) triples, given in any order."""
        lengths = np.bincount(query, minlength=count)
        packed = cls.empty(count, int(lengths.max(initial=0)))
        filled = np.arange(packed.depth) < lengths[:, None]
        grouped = slice(None) if (query[1:] >= query[:-1]).all() else np.argsort(query, kind="stable")
        packed.rows[filled], packed.scores[filled] = rows[grouped], scores[grouped]
        return packed.ranked()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def depth(self) -> int:
        return self.rows.shape[1]

    @property
    def valid(self) -> np.ndarray:
        """[queries, depth] bool: false for padding."""
        return self.rows != PADDING

    def ranked(self, depth: int | None = None) -> "Candidates":
        if depth is None and _is_in_order(self.scores, self.rows):
            return self
        return self.take(order(self.scores, self.rows, depth))

    def take(self, columns: np.ndarray) -> "Candidates":
        def gather(values: np.ndarray) -> np.ndarray:
            return np.take_along_axis(values, columns, 1)

        return Candidates(
            gather(self.rows),
            gather(self.scores),
            {name: gather(values) for name, values in self.terms.items()},
            {name: gather(values) for name, values in self.extras.items()},
        )

    def top(self, depth: int | None) -> "Candidates":
        """The first `depth` candidates of each query."""
        if depth is None or depth >= self.depth:
            return self
        return self.take(np.arange(depth)[None])

    def keep(self, wanted: np.ndarray) -> "Candidates":
        """Drop the unwanted candidates and close the gaps."""
        wanted = np.broadcast_to(np.asarray(wanted, bool), self.rows.shape)
        closed = by_chunks(wanted.shape, lambda chunk: np.argsort(~wanted[chunk], kind="stable").astype(np.int32))
        kept = self.take(closed)
        is_gap = np.arange(self.depth) >= wanted.sum(1, keepdims=True)
        kept.rows[is_gap], kept.scores[is_gap] = PADDING, -np.inf
        return kept.ranked()

    def rescored(self, scores: np.ndarray, terms: Mapping[str, np.ndarray], depth: int | None = None) -> "Candidates":
        return Candidates(self.rows, np.where(self.valid, scores, -np.inf), terms, self.extras).ranked(depth)

    def noting(self, **extras: np.ndarray) -> "Candidates":
        return Candidates(self.rows, self.scores, self.terms, {**self.extras, **extras})


def gather_queries(count: int, parts: list[tuple[np.ndarray, Candidates]]) -> Candidates:
    """One set of candidates from parts, each given with the positions of its queries."""
    whole = Candidates.empty(count, max((part.depth for _, part in parts), default=1))
    terms: dict[str, np.ndarray] = {}
    extras: dict[str, np.ndarray] = {}
    for positions, part in parts:
        place = (positions, slice(part.depth))
        whole.rows[place], whole.scores[place] = part.rows, part.scores
        for target, source in ((terms, part.terms), (extras, part.extras)):
            for name, values in source.items():
                if name not in target:
                    target[name] = np.zeros(whole.rows.shape)
                target[name][place] = values
    return Candidates(whole.rows, whole.scores, terms, extras)

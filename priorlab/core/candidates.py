"""Ranked lists as arrays, and the one ordering."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from priorlab.core.arrays import by_chunks
from priorlab.core.errors import PriorlabError

PADDING = -1
MAX_CELLS = 2**30


def order(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each query's columns by score down, then id down, as trec_eval ranks.

    Documents are numbered in the byte order of their ids, so rows compare as ids do.
    """
    # Complex numbers sort by real part, then imaginary. Unlike lexsort, that is quick on lists already in order.
    return by_chunks(scores.shape, lambda c: np.argsort(-(scores[c] + 1j * rows[c]), kind="stable").astype(np.int32))


@dataclass(frozen=True)
class Candidates:
    """Documents for each query. Short lists end in padding: row -1, score -inf."""

    rows: np.ndarray  # [queries, depth] int32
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
        return self.rows != PADDING

    def ranked(self) -> "Candidates":
        return self.take(order(self.scores, self.rows))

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
        if depth is None or depth >= self.depth:
            return self
        return self.take(np.arange(depth)[None])

    def keep(self, wanted: np.ndarray) -> "Candidates":
        """Drop the unwanted candidates and close the gaps."""
        rows, scores = np.where(wanted, self.rows, PADDING), np.where(wanted, self.scores, -np.inf)
        return Candidates(rows, scores, self.terms, self.extras).ranked()

    def rescored(self, scores: np.ndarray, terms: Mapping[str, np.ndarray]) -> "Candidates":
        return Candidates(self.rows, np.where(self.valid, scores, -np.inf), terms, self.extras).ranked()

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

"""Candidates with their gains and standardised scores: what every loss is computed on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorlab.core.arrays import by_chunks, centred, spread


@dataclass(frozen=True)
class Lists:
    columns: np.ndarray  # [queries, depth, terms] float32, centred in each query and over their spreads
    gains: np.ndarray  # [queries, depth] float32
    valid: np.ndarray  # [queries, depth]: which candidates a loss counts
    spreads: list[float]

    @classmethod
    def of(
        cls, columns: Sequence[np.ndarray], grades: np.ndarray, skip_unjudged: bool, spreads: Sequence[float] = ()
    ) -> "Lists":
        """`grades` are in `measures`' coding. The spreads are measured here unless they are given."""
        present = by_chunks(grades.shape, lambda chunk: grades[chunk] != -np.inf)
        spreads = list(spreads) or [spread(column, present) for column in columns]

        def standardised(chunk: slice) -> np.ndarray:
            parts = [centred(column[chunk], present[chunk]) / s for column, s in zip(columns, spreads, strict=True)]
            # Rounded, so that rescaling a column leaves no trace in its last bits.
            return np.stack(parts, -1).round(5).astype(np.float32)

        gains = by_chunks(grades.shape, lambda chunk: np.fmax(grades[chunk], 0))
        valid = by_chunks(grades.shape, lambda chunk: np.isfinite(grades[chunk])) if skip_unjudged else present
        return cls(by_chunks(grades.shape, standardised), gains, valid, spreads)

    def informative(self) -> np.ndarray:
        """The queries that have a relevant candidate, and something to rank it against."""
        return np.flatnonzero((self.gains.max(1) > 0) & (self.valid.sum(1) > 1))

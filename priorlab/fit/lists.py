"""Candidates with their targets and standardised scores: what every loss is computed on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorlab.core.arrays import by_chunks, centred, spread
from priorlab.fit.pool import Pool
from priorlab.labels.targets import Targets


@dataclass(frozen=True)
class Lists:
    columns: np.ndarray  # [queries, depth, terms] float32, centred in each query and over their spreads
    targets: np.ndarray  # [queries, depth] float32, 0 or more
    weights: np.ndarray | None  # [queries, depth] float32; None is 1 for all
    valid: np.ndarray  # [queries, depth]: which candidates a loss counts
    spreads: list[float]
    counts: np.ndarray | None = None  # [queries, depth]: how many candidates each stands for; None is 1 for all

    @classmethod
    def of(
        cls, columns: Sequence[np.ndarray], rows: np.ndarray, targets: Targets, spreads: Sequence[float] = ()
    ) -> "Lists":
        """The spreads are measured here unless they are given."""
        present = by_chunks(rows.shape, lambda chunk: rows[chunk] >= 0)
        spreads = list(spreads) or [spread(column, present) for column in columns]

        def standardised(chunk: slice) -> np.ndarray:
            parts = [centred(column[chunk], present[chunk]) / s for column, s in zip(columns, spreads, strict=True)]
            # Rounded, so that rescaling a column leaves no trace in its last bits.
            return np.stack(parts, -1).round(5).astype(np.float32)

        grades = targets.values.grades_of(rows)
        values = by_chunks(rows.shape, lambda chunk: np.fmax(grades[chunk], 0))
        valid = present
        if targets.skips_unlabelled:
            valid = by_chunks(rows.shape, lambda chunk: np.isfinite(grades[chunk]))
        return cls(by_chunks(rows.shape, standardised), values, targets.weights_of(rows), valid, spreads)

    def pooled(self, queries: np.ndarray, size: int, seed: int) -> "Lists":
        """A `Pool` of each of these queries."""
        pool = Pool.draw((self.targets > 0)[queries], self.valid[queries], size, seed)
        cells = queries[:, None], pool.columns
        weights = None if self.weights is None else self.weights[cells]
        return Lists(self.columns[cells], self.targets[cells], weights, self.valid[cells], self.spreads, pool.counts)

    def informative(self) -> np.ndarray:
        """The queries that have a relevant candidate, and something to rank it against."""
        return np.flatnonzero((self.targets.max(1) > 0) & (self.valid.sum(1) > 1))

    def base_log_odds(self) -> float:
        """Of a candidate's being relevant."""
        rate = np.clip(np.count_nonzero(self.targets) / self.valid.sum(), 1e-6, 1 - 1e-6)
        return float(np.log(rate / (1 - rate)))

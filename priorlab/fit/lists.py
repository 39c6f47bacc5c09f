"""Candidates with their targets and standardised scores: what every loss is computed on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorlab.core.arrays import by_chunks, centred, spread
from priorlab.fit.pool import Pool
from priorlab.labels.targets import Targets
from priorlab.losses import FOCUS


@dataclass(frozen=True)
class Lists:
    columns: np.ndarray  # [queries, depth, terms] float32, centred in each query and over their spreads
    targets: np.ndarray  # [queries, depth] float32, 0 or more
    weights: np.ndarray | None  # [queries, depth] float32; None is 1 for all
    valid: np.ndarray  # [queries, depth]: which candidates a loss counts
    spreads: list[float]
    counts: np.ndarray | None = None  # [queries, depth]: how many candidates each stands for; None is 1 for all
    weighs_exposure: bool = False  # whether each weight is the inverse of how often its result was looked at
    evidence: np.ndarray | None = None  # [queries]: how many observations each is worth; None is as many for all
    focus: float = FOCUS  # of the listwise loss that λ is fitted by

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
        lists = cls(by_chunks(rows.shape, standardised), values, targets.weights_of(rows), valid, spreads)
        if not targets.is_partial:
            return lists
        return replace(lists, weighs_exposure=True, evidence=targets.evidence, focus=0.0)

    def pooled(self, queries: np.ndarray, size: int, seed: int) -> "Lists":
        """A `Pool` of each of these queries."""
        pool = Pool.draw((self.targets > 0)[queries], self.valid[queries], size, seed)
        cells = queries[:, None], pool.columns
        weights = None if self.weights is None else self.weights[cells]
        evidence = None if self.evidence is None else self.evidence[queries]
        taken = {"columns": self.columns[cells], "targets": self.targets[cells], "valid": self.valid[cells]}
        return replace(self, **taken, weights=weights, counts=pool.counts, evidence=evidence)

    def log_offsets(self, queries: np.ndarray) -> np.ndarray:
        """What the listwise loss adds to each logit, for the candidates that it stands for and the looks it had."""
        offsets = np.zeros((len(queries), self.targets.shape[1]), np.float32)
        if self.counts is not None:
            offsets += (1 - self.focus) * np.log(self.counts[queries])
        if self.weighs_exposure and self.weights is not None:
            offsets -= np.log(self.weights[queries])
        return offsets

    def label_weights(self, queries: np.ndarray) -> np.ndarray:
        """What the listwise loss multiplies each label by."""
        weights = np.ones((len(queries), self.targets.shape[1]), np.float32)
        if self.weights is not None and not self.weighs_exposure:
            weights *= self.weights[queries]
        if self.evidence is not None:
            weights *= self.evidence[queries, None] / self.evidence[self.evidence > 0].mean()
        return weights

    def informative(self) -> np.ndarray:
        """The queries that have a relevant candidate, and something to rank it against."""
        return np.flatnonzero((self.targets.max(1) > 0) & (self.valid.sum(1) > 1))

    def base_log_odds(self) -> float:
        """Of a candidate's being relevant."""
        rate = np.clip(np.count_nonzero(self.targets) / self.valid.sum(), 1e-6, 1 - 1e-6)
        return float(np.log(rate / (1 - rate)))

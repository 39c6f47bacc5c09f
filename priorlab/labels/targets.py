"""A target and a weight for each labelled candidate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError
from priorlab.labels.evaluator import Evaluator
from priorlab.metrics.judgments import Judgments


@dataclass(frozen=True)
class Targets:
    """How good each labelled document is for its query, and how much that label counts."""

    values: Judgments  # the targets, in the place of grades
    weights: np.ndarray | None = None  # one for each of `values`; None is 1 for all
    skips_unlabelled: bool = False  # if not, a candidate without a label has target 0
    # As clicks are: only what was shown has a label, and its weight is the inverse of its expected examinations.
    is_partial: bool = False
    query_weights: np.ndarray | None = None  # of partial labels, how many observations each query is worth
    # For partial labels: what measures rankings of these queries, given the likelihood's and those to be measured.
    estimate: Callable[[Candidates, Sequence[Candidates]], Evaluator] | None = None

    @classmethod
    def of(cls, candidates: Candidates, targets: np.ndarray, weights: np.ndarray | None = None) -> "Targets":
        """From [queries, depth] arrays aligned with the candidates. A NaN target is left out of every loss.

        A weight multiplies its candidate's term after the listwise loss has scaled the query's targets to sum to 1.
        """
        for array in (targets, weights):
            if array is not None and array.shape != candidates.rows.shape:
                raise PriorlabError(f"labels must have the candidates' shape {candidates.rows.shape}: {array.shape}")
        query, column = np.nonzero(candidates.valid & ~np.isnan(targets))
        values = Judgments(len(candidates), query, candidates.rows[query, column], targets[query, column].astype(float))
        if not np.isfinite(values.grades).all():
            raise PriorlabError("a target must be finite, or NaN for no label")
        if weights is None:
            return cls(values, skips_unlabelled=True)
        kept = weights[query, column].astype(float)
        if not (np.isfinite(kept) & (kept >= 0)).all():
            raise PriorlabError("a label's weight must be finite, and 0 or more")
        return cls(values, kept, skips_unlabelled=True)

    def __getitem__(self, positions: np.ndarray) -> "Targets":
        """Those of some queries, given in rising order."""
        values = self.values
        is_kept = np.isin(values.query, positions)
        query = np.searchsorted(positions, values.query[is_kept])
        weights = None if self.weights is None else self.weights[is_kept]
        kept = Judgments(len(positions), query, values.rows[is_kept], values.grades[is_kept], values.passages)
        query_weights = None if self.query_weights is None else self.query_weights[positions]
        return replace(self, values=kept, weights=weights, query_weights=query_weights, estimate=None)

    def weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        """For [queries, depth] rows; 1 where there is no label."""
        if self.weights is None:
            return None
        found = replace(self.values, grades=self.weights).grades_of(rows)
        return np.nan_to_num(found, nan=1, neginf=1, copy=False)

    @property
    def gains(self) -> Judgments:
        """What a metric counts: each target times its weight."""
        if self.weights is None:
            return self.values
        return replace(self.values, grades=self.values.grades * self.weights)

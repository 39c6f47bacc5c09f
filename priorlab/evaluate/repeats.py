"""Queries that repeat, under another id, one that fitted the model. A gain on them is memory, and is named so."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorlab.core.table import p_phrase
from priorlab.data.queries import Queries
from priorlab.labels.base import Labels
from priorlab.labels.splits import Part
from priorlab.metrics.comparison import Comparison, fitted_caveat
from priorlab.posterior.model import Assignment, Model

_SIGNATURE = 10  # candidates
_MANY = 0.1  # of the queries


@dataclass(frozen=True)
class Familiar:
    """Which queries fitted the model that ranks them, and which repeat one that did."""

    is_fitted: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, assignments: Sequence[Assignment], part: Part, labels: Labels) -> "Familiar":
        """`part` has the queries of all the assignments."""
        is_fitted, repeats = np.zeros((2, len(part)), bool)
        for model, assigned in assignments:
            places = part.queries.positions_of(assigned.queries.ids)
            is_fitted[places] = model.was_fitted_on(assigned.queries, labels.collection.qrels)
            if not is_fitted[places].all():
                repeats[places] = is_repeat(model, assigned.queries)
        if labels.fitted_the_labels_of(part):
            return cls(is_fitted, repeats & ~is_fitted)
        return cls(np.zeros_like(is_fitted), repeats | is_fitted)

    @property
    def is_seen(self) -> np.ndarray:
        return self.is_fitted | self.repeats

    def caveats(self, comparison: Comparison) -> list[str]:
        caveats = [fitted_caveat(int(self.is_fitted.sum()), len(self.is_fitted))] if self.is_fitted.any() else []
        if not self.repeats.any():
            return caveats
        seen, whole = self.is_seen, comparison.gain
        new = None if seen.all() else comparison.among(~seen).gain
        holds_on_new = new is not None and new.mean > 0 and new.p < 0.05
        rests_on_repeats = whole.mean > 0 and whole.p < 0.05 and not holds_on_new
        if not (rests_on_repeats or (seen.mean() >= _MANY and whole.wins)):
            return caveats
        if new is None:
            return [
                *caveats,
                f"All {len(seen):,} queries repeat one seen in fitting; the gain on new queries is unknown.",
            ]
        repeated = f"{seen.sum():,} of the {len(seen):,} queries repeat one seen in fitting, which priors can remember."
        return [*caveats, f"{repeated} On the new ones the change is {new.mean:+.4f} ({p_phrase(new.p)})."]


def is_repeat(model: Model, queries: Queries) -> np.ndarray:
    """By its text; or, for a query without one, by the likelihood's top candidates and their order."""
    fitted = [part.queries for part in (model.partition.train, model.partition.dev)]
    texts = [known.text_keys for known in fitted] + [prior.trained_on.texts for prior in model.priors.priors.values()]
    has_text = queries.text_keys != 0
    repeats = has_text & np.isin(queries.text_keys, np.concatenate(texts))
    if not has_text.all():
        known = {signature for known in fitted for signature in _signatures(model, known)} - {b""}
        repeats[~has_text] = [
            signature in known for signature in _signatures(model, queries[np.flatnonzero(~has_text)])
        ]
    return repeats


def _signatures(model: Model, queries: Queries) -> list[bytes]:
    """Empty where there are too few candidates to tell queries apart."""
    top = model.baseline.candidates(model.request(queries), depth=_SIGNATURE).rows
    return [rows[rows >= 0].tobytes() if (rows >= 0).sum() > 2 else b"" for rows in top]

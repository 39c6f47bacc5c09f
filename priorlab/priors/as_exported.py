"""A run's priors as a bundle serves them: each request meets the last export before it."""

from dataclasses import replace

import numpy as np

from priorlab.core.context import Context
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.served_forms import AgeCurve, served_form

_SAMPLE = 500  # documents, whose mean stands for the corpus's


class AsExported(PriorSet):
    """Exports begin at `first`, and are `every` seconds apart. A document that is newer than one counts as new."""

    def __init__(self, fresh: PriorSet, weights: dict[str, float], first: float, every: float) -> None:
        super().__init__(fresh.priors, fresh.evidence)
        self.fresh, self.weights = fresh, weights
        self.first, self.every = first, every

    def scores(self, name: str, rows: np.ndarray, context: Context) -> np.ndarray:
        exported = self._export_times(context.times)
        prior = self[name]
        is_frozen = prior.uses_time and not isinstance(served_form(prior), AgeCurve)
        scores = self.fresh.scores(name, rows, replace(context, times=exported) if is_frozen else context)
        is_unknown = (self.evidence.corpus.visible_from[rows] >= exported[:, None]) & (rows >= 0)
        if not is_unknown.any():
            return scores
        return np.where(is_unknown, self._neutral(name, exported)[:, None], scores)

    def _export_times(self, times: np.ndarray) -> np.ndarray:
        exports_since = np.floor((times - self.first) / self.every) if np.isfinite(self.every) else np.zeros(len(times))
        return np.where(np.isfinite(times), self.first + exports_since * np.nan_to_num(self.every, posinf=0), np.inf)

    def _neutral(self, name: str, exported: np.ndarray) -> np.ndarray:
        if (score := self[name].score_of_new_document(self.weights.get(name, 0.0))) is not None:
            return np.full(len(exported), score)
        moments, places = np.unique(exported, return_inverse=True)
        by_date = np.argsort(self.evidence.corpus.visible_from, kind="stable")
        known = np.searchsorted(self.evidence.corpus.visible_from[by_date], moments)
        rows = by_date[(known[:, None] * (np.arange(_SAMPLE) + 0.5) / _SAMPLE).astype(int)]
        return self.fresh.scores(name, rows, Context(moments, np.full(len(moments), "", object))).mean(1)[places]

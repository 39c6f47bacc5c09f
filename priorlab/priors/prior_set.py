"""A run's frozen priors over one corpus."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from priorlab.core.arrays import by_chunks
from priorlab.core.component import built_in_name, suggestion
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, some
from priorlab.data.collection import SideData
from priorlab.data.queries import Queries
from priorlab.priors.base import Prior
from priorlab.priors.state import make_saved_layers


class PriorSet:
    """The priors are already bound to `evidence`. One that needs no context scores each document once."""

    def __init__(self, priors: Mapping[str, Prior], evidence: SideData) -> None:
        self.priors, self.evidence = dict(priors), evidence
        self._known: dict[str, np.ndarray] = {}

    @classmethod
    def bound(cls, priors: Mapping[str, Prior], evidence: SideData) -> "PriorSet":
        for prior in priors.values():
            if getattr(prior, "evidence", None) is not evidence:
                prior.bind(evidence)
            make_saved_layers(prior)
        return cls(priors, evidence)

    @property
    def names(self) -> list[str]:
        return list(self.priors)

    def require(self, name: str) -> None:
        if name not in self.priors:
            raise PriorlabError(f"no prior is named '{name}'{suggestion(name, self.priors)}")

    def places_of(self, queries: Queries) -> np.ndarray | None:
        """For a context's `places`."""
        return None

    def __getitem__(self, name: str) -> Prior:
        self.require(name)
        return self.priors[name]

    def scores(self, name: str, rows: np.ndarray, context: Context) -> np.ndarray:
        """For [queries, depth] rows and each query's context; 0 at padding."""

        def chunk_scores(chunk: slice) -> np.ndarray:
            valid, scores = rows[chunk] >= 0, np.zeros(rows[chunk].shape)
            scores[valid] = self._flat_scores(name, rows[chunk][valid], context[chunk], valid)
            return scores

        return by_chunks(rows.shape, chunk_scores)

    def corpus_scores(self, name: str, context: Context) -> np.ndarray:
        """For every document, in a single context."""
        return self.scores(name, np.arange(len(self.evidence.corpus))[None], context)[0]

    def in_sample(self, name: str, rows: np.ndarray, context: Context) -> np.ndarray | None:
        """What the served prior gives, if `scores` are another version's."""
        return None

    def ceiling(self, name: str, factor: float, start: float, end: float) -> np.ndarray | None:
        """For every document, a bound on `factor` times its score from `start` to `end`; None if none is known."""
        prior = self[name]
        if not prior.uses_time:
            return factor * self.corpus_scores(name, Context.single())
        if built_in_name(prior) is None and "extremes_between" not in vars(type(prior)):
            return None  # a subclass may have changed the scores that its parent's bounds are of
        extremes = prior.extremes_between(np.arange(len(self.evidence.corpus)), start, end)
        if extremes is None:
            return None
        lowest, highest = extremes
        rounding = 1e-5 * max(np.abs(lowest).max(), np.abs(highest).max())  # of float32, with room to spare
        return np.maximum(factor * lowest, factor * highest) + abs(factor) * rounding

    def _flat_scores(self, name: str, rows: np.ndarray, context: Context, valid: np.ndarray) -> np.ndarray:
        prior = self[name]
        if prior.uses_time or prior.uses_user or prior.uses_intent:
            return self._checked(name, rows, context[np.nonzero(valid)[0]])
        if name not in self._known:
            self._known[name] = np.full(len(self.evidence.corpus), np.nan)
        known = self._known[name]
        # Polars is many times faster at this than np.unique.
        new = pl.Series(rows[np.isnan(known[rows])]).sort().unique(maintain_order=True).to_numpy(writable=True)
        if len(new):
            known[new] = self._checked(name, new, Context.single().repeated(len(new)))
        return known[rows]

    def _checked(self, name: str, rows: np.ndarray, context: Context) -> np.ndarray:
        scores = self[name].scores(rows, context)
        if not np.isfinite(scores).all():
            wrong = some(self.evidence.corpus.ids.gather(rows[~np.isfinite(scores)]))
            hint = "" if self[name].uses_time else "; if it reads the time, set uses_time"
            raise PriorlabError(f"the prior '{name}' gave no finite score for {wrong}{hint}")
        return scores


class Silenced(PriorSet):
    """Every prior is 0, as the pipeline that the posterior is compared with must find them."""

    def scores(self, name: str, rows: np.ndarray, context: Context) -> np.ndarray:
        self.require(name)
        return np.zeros(rows.shape)

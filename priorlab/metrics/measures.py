"""trec_eval's measures, as arithmetic on the grades of ranked documents."""

from collections.abc import Callable
from dataclasses import dataclass

import ir_measures
import numpy as np

from priorlab.core.errors import PriorlabError

# In an array of ranked grades, an unjudged document is NaN and the end of a short list is -inf.
UNJUDGED, ABSENT = np.nan, -np.inf


@dataclass(frozen=True)
class Measure:
    name: str
    kind: str
    cutoff: int | None
    level: int  # the lowest grade that is relevant

    @classmethod
    def parse(cls, text: str) -> "Measure":
        """From ir_measures' notation, such as `nDCG@10` or `AP(rel=2)`."""
        problem = PriorlabError(
            f"'{text}' is not a metric. Use {', '.join(_FORMULAS)}, with a cutoff of 1 or more (P and R need one) "
            "and, for AP, RR, P and R, a relevance level: nDCG@10, AP(rel=2), R(rel=2)@100"
        )
        try:
            parsed = ir_measures.parse_measure(text)
        except (ValueError, NameError, AssertionError, TypeError):
            raise problem from None
        allowed = {"cutoff"} if parsed.NAME in ("nDCG", "Judged") else {"cutoff", "rel"}
        is_valid = all(key in allowed and type(value) is int and value > 0 for key, value in parsed.params.items())
        lacks_cutoff = parsed.NAME in ("P", "R") and "cutoff" not in parsed.params
        if parsed.NAME not in _FORMULAS or not is_valid or lacks_cutoff:
            raise problem
        return cls(text, parsed.NAME, parsed.params.get("cutoff"), parsed.params.get("rel", 1))

    def values(self, grades: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Each query's value, from ranked `grades` [..., queries, depth] and `self.best` [queries]."""
        total = _FORMULAS[self.kind](grades[..., : self.cutoff], self)
        return np.divide(total, best, out=np.zeros(total.shape), where=best > 0)

    def best(self, query: np.ndarray, grades: np.ndarray, count: int) -> np.ndarray:
        """What each of `count` queries' sums is divided by, from all its judgments, retrieved or not."""
        if self.kind == "nDCG":
            ideal = np.lexsort((-grades, query))
            query, grades = query[ideal], grades[ideal]
            rank = np.arange(len(query)) - np.searchsorted(query, query)
            gains = np.where(rank < (self.cutoff or np.inf), grades.clip(0) / np.log2(rank + 2), 0)
            return np.bincount(query, gains, count)
        if self.kind in ("AP", "R"):
            return np.bincount(query, grades >= self.level, count)
        if self.kind == "P":
            return np.full(count, float(self.cutoff or 1))
        return np.ones(count)


def _ranks(grades: np.ndarray) -> np.ndarray:
    return np.arange(1.0, grades.shape[-1] + 1)


def _discounted_gain(grades: np.ndarray, _: Measure) -> np.ndarray:
    return np.einsum("...k,k->...", np.fmax(grades, 0), 1 / np.log2(_ranks(grades) + 1))


def _summed_precision(grades: np.ndarray, measure: Measure) -> np.ndarray:
    relevant = grades >= measure.level
    return (relevant * relevant.cumsum(-1) / _ranks(grades)).sum(-1)


def _reciprocal_rank(grades: np.ndarray, measure: Measure) -> np.ndarray:
    return ((grades >= measure.level) / _ranks(grades)).max(-1)


def _relevant_count(grades: np.ndarray, measure: Measure) -> np.ndarray:
    return (grades >= measure.level).sum(-1)


def _judged_share(grades: np.ndarray, _: Measure) -> np.ndarray:
    return np.isfinite(grades).sum(-1) / np.maximum((grades != ABSENT).sum(-1), 1)


_FORMULAS: dict[str, Callable[[np.ndarray, Measure], np.ndarray]] = {
    "nDCG": _discounted_gain,
    "AP": _summed_precision,
    "RR": _reciprocal_rank,
    "P": _relevant_count,
    "R": _relevant_count,
    "Judged": _judged_share,
}

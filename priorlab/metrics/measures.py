"""trec_eval's measures, as arithmetic on the grades of ranked documents.

ir_measures can differ in two ways. Its pytrec_eval rounds scores to float32, which makes ties of scores that agree to
about seven digits. For Judged, and for RR with a cutoff, it gives ties to the smaller id.
"""

import re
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
    level: float  # the lowest grade that is relevant

    @classmethod
    def parse(cls, text: str) -> "Measure":
        """From ir_measures' notation, such as `nDCG@10` or `AP(rel=2)`."""
        problem = PriorlabError(
            f"'{text}' is not a metric. Use {', '.join(_FORMULAS)}, with a cutoff of 1 or more "
            "(P, R and Success need one) and, for all but nDCG and Judged, a relevance level: "
            "nDCG@10, AP(rel=2), R(rel=2)@100"
        )
        text = re.sub(r"^\s*[A-Za-z]+", lambda found: _NAMES.get(found[0].strip().lower(), found[0]), text)
        try:
            parsed = ir_measures.parse_measure(text)
        except (ValueError, NameError, AssertionError, TypeError):
            raise problem from None
        allowed = {"cutoff"} if parsed.NAME in ("nDCG", "Judged") else {"cutoff", "rel"}
        kinds = {"cutoff": (int,), "rel": (int, float)}
        is_valid = all(key in allowed and type(v) in kinds[key] and v > 0 for key, v in parsed.params.items())
        lacks_cutoff = parsed.NAME in ("P", "R", "Success") and "cutoff" not in parsed.params
        if parsed.NAME not in _FORMULAS or not is_valid or lacks_cutoff:
            raise problem
        return cls(text, parsed.NAME, parsed.params.get("cutoff"), parsed.params.get("rel", 1))

    def is_blind_to(self, grades: np.ndarray) -> bool:
        """Whether it would call every document irrelevant, though some are graded above 0."""
        has_own_level = "rel=" in self.name.replace(" ", "")
        return (
            self.kind in ("AP", "RR", "P", "R", "Success")
            and not has_own_level
            and 0 < grades.max(initial=0) < self.level
        )

    def values(self, grades: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Each query's value, from ranked `grades` [..., queries, depth] and `self.best` [queries]."""
        total = _FORMULAS[self.kind](grades[..., : self.cutoff], self)
        return np.divide(total, best, out=np.zeros(total.shape), where=best > 0)

    def reward(self, grades: np.ndarray) -> np.ndarray:
        """Two documents may swap places with no change in the measure if this is the same for both."""
        return np.isfinite(grades) if self.kind == "Judged" else np.fmax(grades, 0)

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


def fit_for(measures: list[Measure], grades: np.ndarray) -> tuple[list[Measure], list[str]]:
    """The measures that can tell rankings apart under these grades, and a sentence on any others."""
    blind = [measure for measure in measures if measure.is_blind_to(grades)]
    if not blind:
        return measures, []
    highest = float(grades.max())
    example = f"{blind[0].kind}(rel={highest / 2:.2g})" + (f"@{blind[0].cutoff}" if blind[0].cutoff else "")
    names = ", ".join(measure.name for measure in blind)
    reason = f"no grade is above {highest:g}; say from which a document is relevant, as in '{example}'"
    if len(blind) == len(measures):
        raise PriorlabError(f"{names} would be 0 for any ranking, since {reason}")
    return [measure for measure in measures if measure not in blind], [f"{names}: withheld, since {reason}."]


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


def _success(grades: np.ndarray, measure: Measure) -> np.ndarray:
    return (grades >= measure.level).any(-1).astype(float)


def _judged_share(grades: np.ndarray, _: Measure) -> np.ndarray:
    return np.isfinite(grades).sum(-1) / np.maximum((grades != ABSENT).sum(-1), 1)


_FORMULAS: dict[str, Callable[[np.ndarray, Measure], np.ndarray]] = {
    "nDCG": _discounted_gain,
    "AP": _summed_precision,
    "RR": _reciprocal_rank,
    "P": _relevant_count,
    "R": _relevant_count,
    "Success": _success,
    "Judged": _judged_share,
}
_NAMES = {name.lower(): name for name in (*_FORMULAS, "MAP", "MRR", "Recall", "Precision")}

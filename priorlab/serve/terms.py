"""The terms of a bundle that change with the request. The last row stands for unknown documents."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorlab.core.errors import PriorlabError
from priorlab.core.query_terms import query_terms, tf_idf
from priorlab.serve.bundle import Bundle


@dataclass(frozen=True)
class AgeTerm:
    """A freshness prior times its weight: piecewise linear in the log of age plus `shift` seconds."""

    dates: np.ndarray
    log_ages: np.ndarray
    values: np.ndarray
    shift: float
    if_undated: float
    if_unknown: float

    @classmethod
    def of(cls, about: dict[str, Any], bundle: Bundle) -> "AgeTerm":
        knots = np.array(about["log_ages"]), np.array(about["values"])
        return cls(bundle.arrays["dates"], *knots, about["shift"], about["if_undated"], about["if_unknown"])

    def __call__(self, rows: np.ndarray, time: float, own_dates: np.ndarray | None) -> np.ndarray:
        """A hit's own date serves where the bundle has none."""
        dates = self.dates[rows]
        if own_dates is not None:
            dates = np.where(np.isnan(dates), own_dates, dates)
        values = np.interp(np.log(np.fmax(time - dates, 0) + self.shift), self.log_ages, self.values)
        is_undated = np.isnan(dates)
        values[is_undated] = np.where(rows[is_undated] == len(self.dates) - 1, self.if_unknown, self.if_undated)
        return values


@dataclass(frozen=True)
class IntentTerm:
    """An intent prior times its weight: a sparse row of documents for each term."""

    terms: dict[str, int]
    stemmer: str | None
    idf: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, about: dict[str, Any], bundle: Bundle) -> "IntentTerm":
        arrays = (bundle.arrays[f"{about['prefix']}-{name}"] for name in ("idf", "starts", "rows", "values"))
        term = cls({term: number for number, term in enumerate(about["terms"])}, about["stemmer"], *arrays)
        term._stems([])  # so that a missing stemmer is found now, and not in a request
        return term

    def __call__(self, rows: np.ndarray, query: str | None) -> np.ndarray:
        if query is None:
            raise PriorlabError("this bundle has an intent prior, which needs the query's text: pass query=")
        values = np.zeros(len(rows))
        for term, weight in zip(*tf_idf(self._stems(query_terms(query)), self.terms, self.idf), strict=True):
            entries = slice(self.starts[term], self.starts[term + 1])
            chosen = self.rows[entries]
            if len(chosen):
                places = chosen.searchsorted(rows).clip(max=len(chosen) - 1)
                values += weight * self.values[entries][places] * (chosen[places] == rows)
        return values

    def _stems(self, words: list[str]) -> list[str]:
        if not self.stemmer:
            return words
        try:
            import Stemmer
        except ImportError:
            raise PriorlabError("this bundle has an intent prior, which needs: pip install pystemmer") from None
        return Stemmer.Stemmer(self.stemmer, 0).stemWords(words)  # a new one, since threads may not share one

"""The forms in which a prior goes on changing with the request after it is exported."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class AgeCurve:
    """Piecewise linear in the log of a document's age plus `shift` seconds."""

    log_ages: np.ndarray
    values: np.ndarray
    shift: float
    if_undated: float

    def at(self, ages: np.ndarray) -> np.ndarray:
        return np.where(
            np.isnan(ages), self.if_undated, np.interp(np.log(ages + self.shift), self.log_ages, self.values)
        )


@dataclass(frozen=True)
class TermTable:
    """A value for each term and document, which the query's tf-idf vector weighs."""

    terms: list[str]
    stemmer: str | None
    idf: np.ndarray
    values: sparse.csr_array  # [terms, documents]


def served_form(prior: object) -> AgeCurve | TermTable | None:
    """What lets a bundle move a prior with the time or the query. With None it stands as it is at the export."""
    return prior.served_form() if hasattr(prior, "served_form") else None

"""A stage turns one ranking into the next (the paper's Eq. 8)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.core.component import Component
from priorlab.core.context import Context
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.metrics.judgments import Judgments
from priorlab.priors.prior_set import PriorSet

LIKELIHOOD = "likelihood"  # the name of the first term of a score


@dataclass(frozen=True)
class Request:
    """Some queries, and the priors that rank for them."""

    queries: Queries
    priors: PriorSet
    as_of: float = np.inf  # priors stand at this moment, or at a query's own time if that is earlier
    explain: bool = False
    cached: bool = True  # whether these queries' candidates are worth keeping

    @property
    def context(self) -> Context:
        own = self.queries.context
        return Context(np.minimum(own.times, self.as_of), own.users)

    def __getitem__(self, positions: np.ndarray) -> "Request":
        return replace(self, queries=self.queries[positions])

    def prior(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.priors.scores(name, rows, self.context)


class Stage(Component):
    """What it learns in `fit` goes in `fitted`, as JSON, and is saved with the run."""

    needs_dev = False
    fitted: dict[str, Any]

    def bind(self, collection: Collection) -> None:
        pass

    def check(self, request: Request, earlier: list["Stage"]) -> None:
        """Raise now whatever would stop this stage."""

    def fit(self, ranking: Candidates, request: Request, judgments: Judgments) -> None:
        """Learn from the dev queries' incoming ranking."""

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        raise NotImplementedError

    def without_priors(self) -> "Stage | None":
        """Its counterpart, not yet fitted, in the pipeline that the posterior is compared with."""
        return self.copy_with()

    def report(self, before: Candidates, after: Candidates, request: Request, judgments: Judgments) -> list[Table]:
        return []

    def copy_with(self, **changes: Any) -> Any:
        arguments = {key: value for key, value in self.spec().items() if key != "type"}
        return type(self)(**arguments | changes)


class Additive(Stage):
    """Adds terms that never see the query, so whole-corpus search and a search engine can carry them."""

    def terms(self, rows: np.ndarray, context: Context, priors: PriorSet) -> dict[str, np.ndarray]:
        """By name, for [queries, depth] rows, in the units of the incoming score."""
        raise NotImplementedError

    def depends_on(self, priors: PriorSet) -> tuple[bool, bool]:
        """Whether its terms change with the time, and with the user."""
        raise NotImplementedError

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        return added(ranking, self.terms(ranking.rows, request.context, request.priors), request.explain)


def added(ranking: Candidates, terms: dict[str, np.ndarray], explain: bool) -> Candidates:
    explained = dict(ranking.terms or {LIKELIHOOD: ranking.scores}) if explain else {}
    if explain:
        explained |= {name: explained.get(name, 0) + values for name, values in terms.items()}
    return ranking.rescored(ranking.scores + sum(terms.values()), explained)

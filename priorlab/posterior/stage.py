"""A stage turns one ranking into the next (the paper's Eq. 8)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import TypeAdapter

from priorlab.core.candidates import Candidates
from priorlab.core.component import Component, built_in_name
from priorlab.core.context import Context
from priorlab.core.score_curve import ScoreCurve
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.metrics.judgments import Judgments
from priorlab.priors.base import Prior
from priorlab.priors.prior_set import PriorSet

LIKELIHOOD = "likelihood"  # the name of the first term of a score


@dataclass(frozen=True)
class Request:
    """Some queries, and the priors that rank for them."""

    queries: Queries  # those being ranked, in the order of the ranking's rows
    priors: PriorSet
    as_of: float = np.inf  # priors stand at this moment, or at a query's own time if that is earlier
    explain: bool = False
    cached: bool = True  # whether these queries' candidates are worth keeping
    is_training: bool = False  # whether these queries' own labels trained the priors

    @property
    def context(self) -> Context:
        asked = self.queries.context
        context = Context(np.minimum(asked.times, self.as_of), asked.users, places=self.priors.places_of(self.queries))
        if not any(prior.uses_intent for prior in self.priors.priors.values()):
            return context
        return replace(context, intents=self.queries.intents, is_training=self.is_training)

    def __getitem__(self, positions: np.ndarray) -> "Request":
        return replace(self, queries=self.queries[positions])

    def prior(self, name: str, rows: np.ndarray) -> np.ndarray:
        """A prior's raw value for [queries, depth] rows."""
        return self.priors.scores(name, rows, self.context)


class Stage(Component):
    """Implement `apply`. To learn from dev, also set `needs_dev`, and implement `fit`.

    `fit` keeps what it learns in `fitted`: an instance of `fitted_type`, which is a dataclass or a dict of JSON
    values. It is saved with the run.
    """

    _seam = "stage"
    needs_dev = False
    fitted_type: ClassVar[type] = dict
    fitted: Any = None

    def bind(self, collection: Collection) -> None:
        """Take the collection that rows will refer to."""

    def check(self, request: Request, earlier: list["Stage"]) -> None:
        """Raise now whatever would stop this stage."""

    def fit(self, ranking: Candidates, request: Request, judgments: Judgments) -> None:
        """Learn from the dev queries' incoming ranking."""

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        """Return the ranking that the next stage receives."""
        raise NotImplementedError

    def without_priors(self) -> "Stage | None":
        """Its counterpart, not yet fitted, in the pipeline that the posterior is compared with."""
        return self.copy_with()

    def priors_read(self, priors: PriorSet) -> list[str]:
        """The names of those that it may read."""
        return [] if built_in_name(self) else priors.names

    def own_priors(self) -> list[Prior]:
        """Any that it holds itself."""
        return []

    def learns_from_labels(self, priors: PriorSet) -> bool:
        return self.needs_dev

    def report(self, before: Candidates, after: Candidates, request: Request, judgments: Judgments) -> list[Table]:
        """Tables for `evaluate` to show, on what this stage did to a split."""
        return []

    def missed_target(self, ranking: Candidates, request: Request) -> float:
        """If it has a target, such as a share: how far a served ranking falls short of it."""
        return 0.0

    def copy_with(self, **changes: Any) -> Self:
        """Not yet fitted, and with these arguments changed."""
        arguments = {key: value for key, value in self.spec().items() if key != "type"}
        return type(self)(**arguments | changes)

    def fitted_as_json(self) -> dict[str, Any]:
        if self.fitted is None:
            return {}
        return TypeAdapter(self.fitted_type).dump_python(self.fitted, mode="json", exclude_none=True)

    def restore_fitted(self, saved: dict[str, Any]) -> None:
        if saved or self.fitted_type is dict:
            self.fitted = TypeAdapter(self.fitted_type).validate_python(saved)


class Additive(Stage):
    """Adds terms that never see the query, so whole-corpus search and a search engine can carry them."""

    def terms(self, rows: np.ndarray, context: Context, priors: PriorSet) -> dict[str, np.ndarray]:
        """By name, for [queries, depth] rows, in the units of the incoming score."""
        raise NotImplementedError

    @property
    def can_be_exported(self) -> bool:
        return True

    @property
    def only_adds(self) -> bool:
        """False where its settings make it do more than add its terms."""
        return True

    @property
    def served_curve(self) -> ScoreCurve:
        """Which the incoming score goes through first."""
        return ScoreCurve()

    def scaled_priors(self, priors: PriorSet) -> dict[str, tuple[Prior, float]]:
        """Each term that is a prior times a number, by its name."""
        return {}

    def depends_on(self, priors: PriorSet) -> tuple[bool, bool]:
        """Whether its terms change with the time, and with the user."""
        raise NotImplementedError

    def ceiling(self, start: float, end: float, priors: PriorSet) -> np.ndarray | None:
        """For each document, a bound on the sum of its terms from `start` to `end`; None if none is known."""
        if any(self.depends_on(priors)):
            return None
        rows = np.arange(len(priors.evidence.corpus))[None]
        return sum(self.terms(rows, Context.single(), priors).values(), np.zeros(rows.shape))[0]

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        return added(ranking, self.terms(ranking.rows, request.context, request.priors), request.explain)


def added(ranking: Candidates, terms: dict[str, np.ndarray], explain: bool) -> Candidates:
    scores = ranking.scores + sum(terms.values())
    if not explain:
        return ranking.rescored(scores, {})
    explained = dict(ranking.terms or {LIKELIHOOD: ranking.scores})
    for name, values in terms.items():
        explained[name] = explained.get(name, 0) + values
    return ranking.rescored(scores, explained)

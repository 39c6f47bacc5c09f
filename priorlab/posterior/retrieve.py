"""The first stage: the likelihood's candidates."""

import numpy as np
from pydantic import PositiveInt

from priorlab.core.candidates import Candidates
from priorlab.data.dates import parse_moment
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.posterior.stage import Request, Stage


class Retrieve(Stage):
    """With `whole_corpus`, the candidates are the posterior's exact top `depth`, not the likelihood's.

    `as_of` fixes the moment at which every prior stands. `exclude_self` drops the document whose id is the
    query's, and `exclude_seen` those that the query's user has interacted with.
    """

    def __init__(
        self,
        depth: PositiveInt = 1000,
        whole_corpus: bool = False,
        as_of: str | None = None,
        exclude_self: bool = False,
        exclude_seen: bool = False,
    ) -> None:
        self.depth, self.whole_corpus = depth, whole_corpus
        self.as_of = np.inf if as_of is None else parse_moment(as_of)
        self.exclude_self, self.exclude_seen = exclude_self, exclude_seen

    def find(self, likelihood: Likelihood, request: Request, depth: int, boost: Boost | None) -> Candidates:
        if not len(request.queries):
            return Candidates.empty(0, 1)
        excluded = self._excluded(request)
        fetch = depth + max(map(len, excluded), default=0)
        if boost is None and request.cached:
            found = likelihood.candidates(request.queries, fetch)
        else:
            found = likelihood.retrieve(request.queries, fetch, boost)
        if fetch == depth:
            return found
        found = found.keep(np.array([~np.isin(rows, own) for rows, own in zip(found.rows, excluded, strict=True)]))
        return boost.select(found, depth) if boost else found.top(depth)

    def without_priors(self) -> Stage:
        return self.copy_with(whole_corpus=False)

    def _excluded(self, request: Request) -> list[np.ndarray]:
        if not (self.exclude_self or self.exclude_seen):
            return []
        evidence, context = request.priors.evidence, request.queries.context
        own_rows = evidence.corpus.rows_of(request.queries.ids)
        excluded = []
        for own_row, user, time in zip(own_rows, context.users, context.times, strict=True):
            rows = evidence.history(user, time) if self.exclude_seen else np.zeros(0, int)
            if self.exclude_self and own_row >= 0:
                rows = np.append(rows, own_row)
            excluded.append(rows)
        return excluded

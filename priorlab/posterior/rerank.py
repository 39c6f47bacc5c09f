"""Score the top of the ranking with a second likelihood."""

from typing import Any, Self

import numpy as np
from pydantic import PositiveInt

from priorlab.core.candidates import Candidates
from priorlab.core.component import build
from priorlab.core.errors import PriorlabError, under_key
from priorlab.data.collection import Collection
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.stage import Request, Stage

EARLIER = "earlier"  # the term for the score that the candidates had before they were re-ranked


class Rerank(Stage):
    """What lies below `depth` is dropped. The incoming score is kept aside, for a later fusion to carry."""

    def __init__(self, likelihood: Any = "cross_encoder", depth: PositiveInt = 100) -> None:
        with under_key("likelihood"):
            self.likelihood, self.depth = build(likelihood, Likelihood), depth
        self.pin(likelihood=self.likelihood)

    def bind(self, collection: Collection) -> None:
        self.likelihood.bind(collection)

    def check(self, request: Request, earlier: list[Stage]) -> None:
        if type(self.likelihood).score is Likelihood.score:
            raise PriorlabError(f"{self.likelihood.spec()['type']} cannot re-rank; use it as the first stage")
        self.likelihood.check(request.queries)

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        top = ranking.top(self.depth)
        scores = self.likelihood.score(request.queries, top.rows)
        if not np.isfinite(scores[top.valid]).all():
            raise PriorlabError(
                f"{self.likelihood.spec()['type']} gave a score that is not finite; try precision: fp32"
            )
        earlier = {EARLIER: np.where(top.valid, top.scores, 0)}
        return Candidates(top.rows, top.scores, extras=earlier).rescored(scores, {})

    def calls(self, ranking: Candidates) -> float:
        """Model calls a query."""
        return float(self.likelihood.calls(ranking.valid[:, : self.depth].sum(1)).mean())

    def copy_with(self, **changes: Any) -> Self:
        return super().copy_with(**{"likelihood": self.likelihood} | changes)  # one copy of the model serves all

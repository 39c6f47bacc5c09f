"""Drop the documents with the lowest values of a prior."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from priorlab.core.candidates import Candidates
from priorlab.core.context import Context
from priorlab.core.errors import SettingError
from priorlab.metrics.judgments import Judgments
from priorlab.posterior.stage import Request, Stage
from priorlab.priors.prior_set import PriorSet


def threshold(scores: np.ndarray, share: float) -> float:
    """The score below which lies at most this share. Documents tied at it all stay."""
    place = int(share * len(scores) + 1e-9)
    return float(np.partition(scores, place)[place]) if place else float(np.finfo(float).min)


@dataclass(frozen=True)
class Threshold:
    floor: float


class Prune(Stage):
    """Before `retrieve`, `share` is of the corpus. After it, `share` is of the dev queries' candidates.

    `floor` drops those below a value instead. `prior` may be left out when there is only one.
    """

    fitted_type = Threshold
    fitted: Threshold

    def __init__(
        self, prior: str | None = None, share: Annotated[float, Field(ge=0, lt=1)] = 0.2, floor: float | None = None
    ) -> None:
        self.prior, self.share, self.floor = prior, share, floor
        self.needs_dev = floor is None

    def name(self, priors: PriorSet) -> str:
        if self.prior is None and len(priors.names) != 1:
            raise SettingError(("prior",), f"say which prior prunes: {', '.join(priors.names) or 'there is none'}")
        return self.prior or priors.names[0]

    def check(self, request: Request, earlier: list[Stage]) -> None:
        request.priors.require(self.name(request.priors))

    def survivors(self, context: Context, priors: PriorSet) -> np.ndarray:
        """Of the whole corpus. The share is of the documents that exist at the context's time."""
        scores = priors.corpus_scores(self.name(priors), context)
        is_dated = priors[self.name(priors)].uses_time
        existing = scores[priors.evidence.corpus.visible_from < context.times[0]] if is_dated else scores
        return scores >= (threshold(existing, self.share) if self.floor is None else self.floor)

    def fit(self, ranking: Candidates, request: Request, judgments: Judgments) -> None:
        scores = request.prior(self.name(request.priors), ranking.rows)
        self.fitted = Threshold(threshold(scores[ranking.valid], self.share))

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        floor = self.fitted.floor if self.floor is None else self.floor
        return ranking.keep(request.prior(self.name(request.priors), ranking.rows) >= floor)

    def without_priors(self) -> None:
        return None

    def priors_read(self, priors: PriorSet) -> list[str]:
        return [self.name(priors)]

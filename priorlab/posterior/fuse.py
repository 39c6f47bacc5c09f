"""Add priors to the incoming score."""

from typing import Any

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.core.component import suggestion
from priorlab.core.context import Context
from priorlab.core.errors import SettingError
from priorlab.posterior.composer import Composer
from priorlab.posterior.stage import Additive, Request, Stage, added
from priorlab.priors.prior_set import PriorSet

EARLIER = "earlier"  # the term for the score that the candidates had before they were re-ranked


class Fuse(Additive):
    """Each λ is learned unless `weights` fixes it, and non-negative unless it is named in `signed`.

    `gamma` is the paper's raw `s + γ·u`: nothing is learned or rescaled.
    """

    def __init__(
        self,
        priors: list[str] | None = None,
        weights: dict[str, float] | None = None,
        signed: list[str] | None = None,
        carry: bool = False,
        gamma: float | None = None,
    ) -> None:
        if gamma is not None and (weights or signed or carry):
            raise SettingError(("gamma",), "is raw, and cannot go with weights, signed or carry")
        self.chosen, self.fixed, self.signed, self.carry, self.gamma = (
            priors,
            weights or {},
            signed or [],
            carry,
            gamma,
        )
        self.needs_dev = gamma is None

    def names(self, priors: PriorSet) -> list[str]:
        return [*(priors.names if self.chosen is None else self.chosen), *[EARLIER] * self.carry]

    def check(self, request: Request, earlier: list[Stage]) -> None:
        known, names = request.priors.names, self.names(request.priors)
        for key, given, allowed in (
            ("priors", self.chosen or [], known),
            ("weights", self.fixed, names),
            ("signed", self.signed, names),
        ):
            for name in given:
                if name not in allowed:
                    raise SettingError((key,), f"there is no prior '{name}' here{suggestion(name, allowed)}")
        if self.carry and not any(stage.spec()["type"] == "rerank" for stage in earlier):
            raise SettingError(("carry",), "needs a rerank stage before this one")

    @property
    def composer(self) -> Composer:
        return Composer.restore(self.fitted)

    def adopt(self, composer: Composer, **notes: Any) -> None:
        self.fitted = getattr(self, "fitted", {}) | composer.state() | notes

    def columns(self, ranking: Candidates, request: Request) -> dict[str, np.ndarray]:
        """The raw value of each term."""
        names = self.names(request.priors)
        return {n: ranking.extras[n] if n == EARLIER else request.prior(n, ranking.rows) for n in names}

    def terms(self, rows: np.ndarray, context: Context, priors: PriorSet) -> dict[str, np.ndarray]:
        return self.composer.terms({name: priors.scores(name, rows, context) for name in self._active()})

    def depends_on(self, priors: PriorSet) -> tuple[bool, bool]:
        active = [priors[name] for name in self._active()]
        return any(prior.uses_time for prior in active), any(prior.uses_user for prior in active)

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        terms = self.terms(ranking.rows, request.context, request.priors)
        if self.carry:
            terms |= self.composer.terms({EARLIER: ranking.extras[EARLIER]})
        return added(ranking, terms, request.explain)

    def without_priors(self) -> Stage | None:
        fixed = {name: weight for name, weight in self.fixed.items() if name == EARLIER}
        return Fuse([], fixed, [EARLIER] * (EARLIER in self.signed), carry=True) if self.carry else None

    def _active(self) -> list[str]:
        """A prior whose λ is 0 is never run."""
        return [name for name, weight in self.composer.weights.items() if weight and name != EARLIER]

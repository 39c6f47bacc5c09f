"""Add priors to the incoming score."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

from priorlab.core.candidates import Candidates
from priorlab.core.component import import_path, suggestion
from priorlab.core.context import Context
from priorlab.core.errors import SettingError, under_key
from priorlab.core.exact_titles import TITLE
from priorlab.core.score_curve import CurveName, ScoreCurve
from priorlab.core.score_profile import ScoreProfile
from priorlab.posterior.composer import Composer, check_composer, composer_class
from priorlab.posterior.rerank import EARLIER, Rerank
from priorlab.posterior.stage import Additive, Request, Stage, added
from priorlab.posterior.titles import asks_for_its_first, title_lifts
from priorlab.priors.base import Prior
from priorlab.priors.prior_set import PriorSet


@dataclass(frozen=True)
class FittedWeights:
    composer: Composer
    incoming: ScoreProfile = field(default_factory=ScoreProfile)  # of the scores that λ was fitted to
    note: str = ""  # what the weights table says of these λ, such as why they are all 0
    loss: float = 0.0  # on dev, when they were fitted
    keeps_titles: bool = False  # whether dev lost nothing by it


class Fuse(Additive):
    """Each λ is learned unless `weights` fixes it, and non-negative unless it is named in `signed`.

    Args:
        priors: The priors to add; by default, all.
        carry: Add the score from before the re-ranker as one more term, named `earlier`.
        gamma: A fixed γ for the paper's `s + γ·u`. Nothing is learned or rescaled.
        curve: Maps scores to log-odds. `auto` learns it for a run file, a hybrid or a custom likelihood only.
        composer: A custom `Composer`, as `module:Class`.
        keep_titles: Keep an exact title match first. By default, on if it costs dev nothing and no group is hand-set.
        guard: If false, λ is kept even if it fails the do-no-harm test.
        weights_from: A run whose weights are taken as they are, with nothing fitted.
    """

    fitted: FittedWeights

    def __init__(
        self,
        priors: list[str] | None = None,
        weights: dict[str, float] | None = None,
        signed: list[str] | None = None,
        carry: bool = False,
        gamma: float | None = None,
        curve: Literal["auto"] | CurveName = "auto",
        composer: str | type[Composer] | None = None,
        keep_titles: bool | None = None,
        guard: bool = True,
        weights_from: str | None = None,
    ) -> None:
        if weights_from and (weights or signed or composer or gamma is not None or curve != "auto"):
            raise SettingError(("weights_from",), "takes all of that run's fusion, so nothing else of it may be set")
        if gamma is not None and (weights or signed or carry or composer or curve not in ("auto", "identity")):
            raise SettingError(("gamma",), "is raw, and cannot go with weights, signed, carry, a curve or a composer")
        self.chosen = priors
        self.fixed = weights or {}
        self.signed = signed or []
        self.carry, self.keep_titles = carry, keep_titles
        self.gamma = gamma
        self.curve_name = curve
        self.guard, self.weights_from = guard, weights_from
        self.needs_dev = gamma is None and not weights_from
        self.composer_class = composer_class(composer)
        self.pin(composer=import_path(self.composer_class) if composer else None)

    def names(self, priors: PriorSet) -> list[str]:
        names = priors.names if self.chosen is None else self.chosen
        return [*names, EARLIER] if self.carry else list(names)

    def check(self, request: Request, earlier: list[Stage]) -> None:
        names = self.names(request.priors)
        _require_among("priors", self.chosen or [], request.priors.names)
        _require_among("weights", list(self.fixed), names)
        _require_among("signed", self.signed, names)
        if self.carry and not any(isinstance(stage, Rerank) for stage in earlier):
            raise SettingError(("carry",), "needs a rerank stage before this one")
        if not self.only_adds:
            with under_key("composer"):
                check_composer(self.composer_class(names))

    @property
    def composer(self) -> Composer:
        return self.fitted.composer

    @property
    def only_adds(self) -> bool:
        return self.composer_class.forward is Composer.forward

    @property
    def served_curve(self) -> ScoreCurve:
        """With every λ at 0, the scores stay exactly the likelihood's."""
        return self.composer.curve if self.is_active else ScoreCurve()

    def with_weights(self, weights: Mapping[str, float]) -> "Fuse":
        """A fitted copy, in which these λ are changed."""
        changed = copy.copy(self)
        changed.fitted = replace(self.fitted, composer=self.composer.with_weights(weights))
        return changed

    def without_titles(self) -> "Fuse":
        """A fitted copy, as a target serves it that never sees the query."""
        changed = copy.copy(self)
        changed.keep_titles = False
        return changed

    def columns(self, ranking: Candidates, request: Request) -> dict[str, np.ndarray]:
        """The raw value of each term."""
        names = self.names(request.priors)
        return {n: ranking.extras[n] if n == EARLIER else request.prior(n, ranking.rows) for n in names}

    def terms(self, rows: np.ndarray, context: Context, priors: PriorSet) -> dict[str, np.ndarray]:
        return self.composer.terms({name: priors.scores(name, rows, context) for name in self.active()})

    def depends_on(self, priors: PriorSet) -> tuple[bool, bool]:
        active = [priors[name] for name in self.active()]
        return any(prior.uses_time for prior in active), any(prior.uses_user for prior in active)

    def ceiling(self, start: float, end: float, priors: PriorSet) -> np.ndarray | None:
        total = np.zeros(len(priors.evidence.corpus))
        for name in self.active():
            term = priors.ceiling(name, self.composer.gammas[name], start, end)
            if term is None:
                return None
            total += term
        return total

    @property
    def keeps_titles(self) -> bool:
        return self.is_active and (self.fitted.keeps_titles if self.keep_titles is None else self.keep_titles)

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        fused = self._with_priors(ranking, request)
        if not self.keeps_titles or not len(places := asks_for_its_first(ranking, request)):
            return fused
        return added(fused, {TITLE: title_lifts(fused, places, request)}, request.explain)

    def _with_priors(self, ranking: Candidates, request: Request) -> Candidates:
        ranking = on_curve(ranking, self.served_curve)
        if not self.only_adds:
            lift = self.composer.lift(ranking, self.columns(ranking, request)) if self.is_active else 0 * ranking.rows
            return added(ranking, {"priors": lift}, request.explain)
        terms = self.terms(ranking.rows, request.context, request.priors)
        if self.carry:
            terms |= self.composer.terms({EARLIER: ranking.extras[EARLIER]})
        return added(ranking, terms, request.explain)

    @property
    def is_active(self) -> bool:
        return any(self.composer.weights.values())

    def scaled_priors(self, priors: PriorSet) -> dict[str, tuple[Prior, float]]:
        return {name: (priors[name], self.composer.gammas[name]) for name in self.active()}

    def without_priors(self) -> Stage | None:
        if not self.carry:
            return None
        fixed = {name: weight for name, weight in self.fixed.items() if name == EARLIER}
        signed = [name for name in self.signed if name == EARLIER]
        return Fuse([], fixed, signed, carry=True, curve=self.curve_name)

    def fitted_as_json(self) -> dict[str, Any]:
        fitted = self.fitted
        about = {"note": fitted.note, "incoming": asdict(fitted.incoming), "keeps_titles": fitted.keeps_titles}
        return fitted.composer.state() | about

    def restore_fitted(self, saved: dict[str, Any]) -> None:
        incoming = TypeAdapter(ScoreProfile).validate_python(saved["incoming"])
        self.fitted = FittedWeights(
            Composer.restore(saved), incoming, saved["note"], keeps_titles=saved["keeps_titles"]
        )

    def active(self) -> list[str]:
        """A prior whose λ is 0 is never run."""
        return [name for name, weight in self.composer.weights.items() if weight and name != EARLIER]

    def priors_read(self, priors: PriorSet) -> list[str]:
        if self.only_adds or not self.is_active:
            return self.active()
        return [name for name in self.composer.names if name != EARLIER]

    def learns_from_labels(self, priors: PriorSet) -> bool:
        return self.needs_dev and any(name not in self.fixed for name in self.names(priors))


def on_curve(ranking: Candidates, curve: ScoreCurve) -> Candidates:
    """In the same order. Any earlier terms become one."""
    if curve.is_identity:
        return ranking
    return Candidates(ranking.rows, curve(ranking.scores), {}, ranking.extras)


def _require_among(key: str, given: list[str], allowed: list[str]) -> None:
    for name in given:
        if name not in allowed:
            raise SettingError((key,), f"there is no prior '{name}' here{suggestion(name, allowed)}")

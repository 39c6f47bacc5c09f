"""Fit a pipeline's stages on dev, each on the ranking that reaches it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorlab.core.arrays import spread
from priorlab.core.errors import under_key
from priorlab.core.score_curve import ScoreCurve
from priorlab.core.score_profile import ScoreProfile
from priorlab.fit.labelled import Labelled
from priorlab.fit.loaders import OneBatch
from priorlab.fit.weight_module import WeightModule
from priorlab.fit.weights.score_curves import learn_curve
from priorlab.jobs.trainer import quiet_trainer
from priorlab.labels.base import Targets
from priorlab.metrics.measures import Measure
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedFusion, Fuse
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.rerank import EARLIER
from priorlab.posterior.stage import Request
from priorlab.posterior.veto import Dev


@dataclass(frozen=True)
class StageFit:
    """How fusions are fitted."""

    seed: int = 0
    metric: str = "nDCG@10"  # which may veto
    curve: ScoreCurve | None = None  # of the first likelihood, from the training queries; by default dev's
    folds: Sequence[Pipeline] = ()  # already fitted; given, each λ is the mean of theirs


def fit_stages(pipeline: Pipeline, request: Request, targets: Targets, how: StageFit) -> None:
    request, stages = pipeline.with_as_of(request), list(pipeline.later.items())
    to_fit = [place for place, (_, stage) in enumerate(stages) if stage.needs_dev or isinstance(stage, Fuse)]
    if not to_fit:
        return
    ranking = pipeline.candidates(request)
    for place, (name, stage) in enumerate(stages[: to_fit[-1] + 1]):
        with under_key("stages", name):
            if isinstance(stage, Fuse):
                dev = Labelled(request, ranking, targets)
                dev.curve = _curve(pipeline, name, dev, how)
                stage.fitted = _fit_fusion(stage, name, dev, how)
            else:
                stage.fit(ranking, request, targets.values)
        if place == to_fit[-1]:
            break
        if pipeline.retrieve.whole_corpus and place + 1 == len(pipeline.additive):
            # λ is learned on the likelihood's candidates; later stages meet those of the whole corpus.
            ranking = pipeline.candidates(request, lifted=True)
            for additive in pipeline.additive.values():
                ranking = additive.apply(ranking, request)
        else:
            ranking = stage.apply(ranking, request)


def _curve(pipeline: Pipeline, fusion: str, dev: Labelled, how: StageFit) -> ScoreCurve:
    name = pipeline.curve_name(fusion)
    if name is None:
        return ScoreCurve()
    if how.curve and fusion == next(iter(pipeline.later)):
        return how.curve
    return learn_curve(dev, name)


def _fit_fusion(stage: Fuse, name: str, dev: Labelled, how: StageFit) -> FittedFusion:
    priors = dev.request.priors
    names = stage.names(priors)
    if stage.gamma is not None:
        return _raw_fusion(stage, stage.gamma, dev, how.metric)
    if how.folds:
        return _mean_fusion(stage, [fold.fusions[name].fitted for fold in how.folds], dev)
    own_priors = {name: priors[name] for name in names if name != EARLIER}
    module = WeightModule(own_priors, stage.fixed, stage.signed, stage.carry, how.metric)
    module.seed = how.seed
    with quiet_trainer(accelerator="cpu", devices=1, max_epochs=1, limit_val_batches=0) as trainer:
        trainer.fit(module, OneBatch(dev))
    return module.fuse.fitted


def _raw_fusion(stage: Fuse, gamma: float, dev: Labelled, metric: str) -> FittedFusion:
    incoming, dev = ScoreProfile.of(dev.ranking), dev.counted()
    columns = stage.columns(dev.ranking, dev.request)
    composer = Composer(list(columns)).with_weights(dict.fromkeys(columns, gamma))
    Dev(dev.ranking, columns, dev.targets.gains, Measure.parse(metric)).warn_of_harm(composer, list(columns))
    verdict = f"Raw fusion, s + {gamma:g}·u: nothing is learned, and the result depends on the likelihood's scale."
    return FittedFusion(composer, incoming, verdict)


def _mean_fusion(stage: Fuse, folds: list[FittedFusion], dev: Labelled) -> FittedFusion:
    """The folds' figures are what is reported, so their λ are what is served: 0 if, and only if, all of theirs are."""
    columns = stage.columns(dev.ranking, dev.request)
    spreads = [spread(column, dev.ranking.valid) for column in (dev.fitting_scores(), *columns.values())]
    states = [fold.composer.state() for fold in folds]
    coefficients = np.mean([state["coefficients"] for state in states], 0)
    composer = Composer.restore(states[0] | {"spreads": spreads, "coefficients": coefficients})
    composer = composer.with_weights(stage.fixed)  # whose mean may be off in its last digit
    composer.curve = dev.curve
    verdicts = [fold.verdict for fold in folds]
    verdict = verdicts[0] if all(verdicts) else f"Each λ is the mean of the {len(folds)} folds' own."
    return FittedFusion(composer, ScoreProfile.of(dev.ranking), verdict)

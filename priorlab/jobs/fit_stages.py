"""Fit a pipeline's stages on dev, each on the ranking that reaches it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorlab.core.errors import under_key
from priorlab.core.score_curve import ScoreCurve
from priorlab.core.score_profile import ScoreProfile
from priorlab.fit.carried import carried_weights
from priorlab.fit.data import FitData
from priorlab.fit.experiment import Experiment
from priorlab.fit.guard import trial_of
from priorlab.fit.labelled import Labelled
from priorlab.fit.score_curves import learn_curve
from priorlab.fit.weights import deviations_of, fit_weights
from priorlab.labels.splits import Partition
from priorlab.labels.targets import Targets
from priorlab.metrics.measures import Measure
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedWeights, Fuse
from priorlab.posterior.model import Model
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import Prior


@dataclass(frozen=True)
class StageFit:
    """How fusions are fitted."""

    metric: str = "nDCG@10"  # which may veto
    curve: ScoreCurve | None = None  # of the first likelihood, from the training queries; by default dev's
    folds: Sequence[Pipeline] = ()  # already fitted; given, each λ is the mean of theirs


def fit_model(
    priors: Mapping[str, Prior], experiment: Experiment, partition: Partition, folds: Sequence[Model]
) -> Model:
    """Both pipelines, fitted on dev. Given the folds' models, each λ is the mean of theirs."""
    config, pipeline = experiment.config, experiment.pipeline
    data = FitData(experiment, partition)
    model = Model(data.prepared(priors), pipeline.unfitted(), pipeline.without_priors(), partition)
    how = StageFit(config.training.metric, data.curve)
    request, targets = model.request_for(partition.dev, experiment.labels), data.labelled("dev").targets
    del data  # each pipeline finds its own candidates

    posteriors, baselines = [fold.posterior for fold in folds], [fold.baseline for fold in folds]
    for served, of_folds in ((model.posterior, posteriors), (model.baseline, baselines)):
        served.bind(experiment.collection)
        served.check_stages(request)
        fit_stages(served, request, targets, replace(how, folds=of_folds))
    return model


def fit_stages(pipeline: Pipeline, request: Request, targets: Targets, how: StageFit) -> None:
    request, stages = pipeline.with_as_of(request), list(pipeline.later.items())
    to_fit = [place for place, (name, stage) in enumerate(stages) if stage.needs_dev or name in pipeline.fusions]
    if not to_fit:
        return
    ranking = pipeline.candidates(request)
    for place, (name, stage) in enumerate(stages[: to_fit[-1] + 1]):
        with under_key("stages", name):
            if fuse := pipeline.fusions.get(name):
                dev = Labelled(request, ranking, targets)
                dev.curve = _curve(pipeline, name, dev, how)
                fuse.fitted = _fit_fusion(fuse, name, dev, how)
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


def _fit_fusion(stage: Fuse, name: str, dev: Labelled, how: StageFit) -> FittedWeights:
    if stage.weights_from:
        return carried_weights(stage, name, dev.request.priors)
    if stage.gamma is not None:
        return _raw_fusion(stage, stage.gamma, dev, how.metric)
    if how.folds and stage.only_adds:
        return _mean_fusion(stage, [fold.fusions[name].fitted for fold in how.folds], dev)
    columns = stage.columns(dev.ranking, dev.request)
    composer = stage.composer_class(list(columns))
    return fit_weights(composer, dev, columns, stage.fixed, stage.signed, Measure.parse(how.metric), stage.guard)


def _raw_fusion(stage: Fuse, gamma: float, dev: Labelled, metric: str) -> FittedWeights:
    incoming, columns = ScoreProfile.of(dev.ranking), stage.columns(dev.ranking, dev.request)
    composer = Composer(list(columns)).with_weights(dict.fromkeys(columns, gamma))
    noted = Labelled(dev.request, dev.ranking.noting(**columns), dev.targets)
    trial_of(noted, composer, Measure.parse(metric)).warn_of_harm(composer, list(columns))
    note = f"Raw fusion, s + {gamma:g}·u: nothing is learned, and the result depends on the likelihood's scale."
    return FittedWeights(composer, incoming, note)


def _mean_fusion(stage: Fuse, folds: list[FittedWeights], dev: Labelled) -> FittedWeights:
    """The folds' figures are what is reported, so their λ are what is served: 0 if, and only if, all of theirs are."""
    counted = dev.counted()
    columns = stage.columns(counted.ranking, dev.request)
    deviations = deviations_of([counted.fitting_scores(), *columns.values()], list(columns), counted)
    states = [fold.composer.state() for fold in folds]
    coefficients = np.mean([state["coefficients"] for state in states], 0)
    composer = Composer.restore(states[0] | {"spreads": deviations, "coefficients": coefficients})
    composer = composer.with_weights(stage.fixed)  # whose mean may be off in its last digit
    composer.curve = dev.curve
    notes = [fold.note for fold in folds]
    note = notes[0] if all(notes) or len(folds) == 1 else f"Each λ is the mean of the {len(folds)} folds' own."
    keeps_titles = all(fold.keeps_titles for fold in folds if any(fold.composer.weights.values()))
    return FittedWeights(composer, ScoreProfile.of(dev.ranking), note, keeps_titles=keeps_titles)

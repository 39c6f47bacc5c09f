"""Choose the way from a likelihood's score to log-odds."""

from typing import Literal

import numpy as np

from priorlab.core.arrays import standard_deviation
from priorlab.core.errors import PriorlabError
from priorlab.core.score_curve import CURVES, CurveName, ScoreCurve
from priorlab.fit.labelled import Labelled
from priorlab.fit.weights import informative_batch, losses_of, solved
from priorlab.metrics.direction import better_direction
from priorlab.metrics.significance import paired
from priorlab.posterior.composer import Composer

# Only the identity can be exported to an engine, so another curve must be surely better, and by enough to matter.
_SIGNIFICANCE = 0.05
_LEAST_GAIN = 0.15  # of all that the best curve knows of relevance


def learn_curve(labelled: Labelled, name: Literal["auto"] | CurveName) -> ScoreCurve:
    """`auto` takes the curve under which the scores alone predict the labels best."""
    sample = labelled.sample()
    ranking = sample.ranking
    scores = ranking.scores[ranking.valid]
    if name != "auto":
        return ScoreCurve.fit(name, scores)
    sample = sample.counted()
    ranking = sample.ranking
    identity, *others = [ScoreCurve.fit(kind, scores) for kind in CURVES]
    losses = {}
    for curve in (identity, *others):
        losses[curve] = _losses_alone(curve.for_fitting(ranking.scores), sample)
    if len(losses[identity]) < 2:
        return identity
    best = min(losses, key=lambda curve: losses[curve].mean().round(5))
    blind = _losses_alone(np.zeros(ranking.rows.shape), sample)
    gain = paired(losses[identity], losses[best])
    if gain.p / 2 < _SIGNIFICANCE and gain.mean > _LEAST_GAIN * (blind - losses[best]).mean() > 0:
        return best
    return identity


def _losses_alone(scores: np.ndarray, labelled: Labelled) -> np.ndarray:
    """Of each query that has a relevant candidate, under these scores at their best scale."""
    batch = informative_batch([scores], [standard_deviation(scores, labelled.ranking.valid)], labelled)
    if not len(batch):
        return np.zeros(0)
    return losses_of(solved(Composer([]), batch, []), batch)


def require_higher_is_better(labelled: Labelled) -> None:
    sample = labelled.sample().counted()
    if better_direction(sample.ranking, sample.targets.gains) == "lower":
        raise PriorlabError(
            "the likelihood ranks the labelled queries far better backwards, so a gain would only undo it. Negate its "
            "scores if they are ranks or distances; to take them as they are, pass --stages.fuse.curve identity"
        )

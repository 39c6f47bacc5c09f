"""The one fit of a fusion's λ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from priorlab.core.score_profile import ScoreProfile
from priorlab.fit.labelled import Labelled
from priorlab.fit.lists import Lists
from priorlab.fit.weights.guard import vetoed, within_support
from priorlab.fit.weights.solver import learn_weights
from priorlab.metrics.measures import Measure
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedWeights
from priorlab.posterior.harm import Dev


def fit_weights(
    composer: Composer,
    dev: Labelled,
    columns: Mapping[str, np.ndarray],
    fixed: Mapping[str, float],
    signed: Sequence[str],
    measure: Measure,
    seed: int,
) -> FittedWeights:
    """A fitted copy of the composer. `columns` has the raw value of each of its terms, beside dev's candidates."""
    whole = Labelled(dev.request, dev.ranking.noting(**columns), dev.targets, dev.curve)
    counted = whole.counted()
    values = {name: counted.ranking.extras[name] for name in composer.names}
    lists = Lists.of([counted.fitting_scores(), *values.values()], counted.ranking.rows, counted.targets)
    fitted = learn_weights(lists, composer, fixed, signed, seed)
    fitted.composer.curve = dev.curve

    learned = [name for name in composer.names if name not in fixed]
    trial = Dev(counted.ranking, values, counted.targets.gains, measure)
    fitted = vetoed(fitted, trial, learned)
    if dev.targets.is_partial:
        sample = whole.sample()
        shown = Dev(sample.ranking, sample.ranking.extras, sample.targets.values, Measure.parse("Judged@10"))
        fitted = within_support(fitted, shown, learned)
    trial.warn_of_harm(fitted.composer, list(fixed))
    return replace(fitted, incoming=ScoreProfile.of(dev.ranking))

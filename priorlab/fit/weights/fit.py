"""The one fit of a fusion's λ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from priorlab.core.arrays import spread
from priorlab.core.candidates import Candidates
from priorlab.core.score_profile import ScoreProfile
from priorlab.fit.labelled import Labelled
from priorlab.fit.lists import Lists
from priorlab.fit.weights.guard import titles_cost_nothing, vetoed
from priorlab.fit.weights.solver import learn_weights
from priorlab.metrics.measures import Measure
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedWeights
from priorlab.posterior.harm import Dev

_MOST_GROWTH = 1.5


def fit_weights(
    composer: Composer,
    dev: Labelled,
    columns: Mapping[str, np.ndarray],
    fixed: Mapping[str, float],
    signed: Sequence[str],
    measure: Measure,
) -> FittedWeights:
    """A fitted copy of the composer. `columns` has the raw value of each of its terms, beside dev's candidates."""
    whole = Labelled(dev.request, dev.ranking.noting(**columns), dev.targets, dev.curve)
    counted = whole.counted()
    values = {name: counted.ranking.extras[name] for name in composer.names}
    terms = [counted.fitting_scores(), *values.values()]
    spreads = spreads_of(terms, composer.names, counted)
    for place, name in enumerate(composer.names, 1):
        # A group that is moved by hand, such as what is out of stock, is a rule and no belief about the labels.
        if name in fixed and name in dev.request.priors.names and dev.request.priors[name].scale == "membership":
            terms[place] = np.zeros(terms[place].shape)
    lists = Lists.of(terms, counted.ranking.rows, counted.targets, spreads)
    fitted = learn_weights(lists, composer, fixed, signed)
    fitted.composer.curve = dev.curve

    learned = [name for name in composer.names if name not in fixed]
    trial = trial_of(whole, fitted.composer, measure)
    fitted = vetoed(fitted, trial, learned)
    trial.warn_of_harm(fitted.composer, list(fixed))
    asked = whole if whole.targets.estimate else counted  # the queries that the trial has
    # A weight set by hand may be a rule, such as for what is out of stock, which no title should undo.
    keeps_titles = not fixed and titles_cost_nothing(fitted.composer, trial, asked.request)
    return replace(fitted, incoming=ScoreProfile.of(dev.ranking), keeps_titles=keeps_titles)


def spreads_of(terms: list[np.ndarray], names: Sequence[str], dev: Labelled) -> list[float]:
    """A served prior may vary far more than the versions that scored dev, and λ must not magnify that."""
    priors, ranking = dev.request.priors, dev.ranking
    spreads = [spread(term, ranking.valid) for term in terms]
    for place, name in enumerate(names, 1):
        served = priors.in_sample(name, ranking.rows, dev.request.context)
        if served is not None and np.ptp(served[ranking.valid]) > 0:
            spreads[place] = max(spreads[place], spread(served, ranking.valid) / _MOST_GROWTH)
    return spreads


def trial_of(dev: Labelled, composer: Composer, measure: Measure) -> Dev:
    """`dev.ranking.extras` has each term. Clicks are estimated, so that a result never shown is not taken for bad."""
    if dev.targets.estimate is None:
        dev = dev.counted()
    ranking, values = dev.ranking, {name: dev.ranking.extras[name] for name in composer.names}
    if dev.targets.estimate is None:
        return Dev(ranking, values, dev.targets.gains, measure)
    curved = Candidates(ranking.rows, composer.curve(ranking.scores))
    yardstick = dev.targets.estimate(ranking, [curved.rescored(curved.scores + composer.lift(curved, values), {})])
    return Dev(ranking, values, yardstick.judgments, yardstick.measures([measure.name])[0][0])

"""The loss decides which λ are kept, and the metric may still turn them down."""

from dataclasses import replace

import numpy as np

from priorlab.core.candidates import Candidates, gather_queries
from priorlab.fit.labelled import Labelled
from priorlab.metrics.measures import Measure
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedWeights
from priorlab.posterior.harm import Dev
from priorlab.posterior.stage import Request
from priorlab.posterior.titles import asks_for_its_first, title_lifts


def trial_of(dev: Labelled, composer: Composer, measure: Measure) -> Dev:
    """`dev.ranking.extras` has each term. Clicks are estimated, so that a result never shown is not taken for bad."""
    if dev.targets.estimate is None:
        dev = dev.with_labels_only()
    ranking, values = dev.ranking, {name: dev.ranking.extras[name] for name in composer.names}
    if dev.targets.estimate is None:
        return Dev(ranking, values, dev.targets.gains, measure)
    curved = Candidates(ranking.rows, composer.curve(ranking.scores))
    evaluator = dev.targets.estimate(ranking, [curved.rescored(curved.scores + composer.lift(curved, values), {})])
    return Dev(ranking, values, evaluator.judgments, evaluator.measures([measure.name])[0][0])


def vetoed(fitted: FittedWeights, dev: Dev, learned: list[str]) -> FittedWeights:
    """With the learned λ at 0 if they lower the metric."""
    harm = dev.harm(fitted.composer, learned)
    if not harm:
        return fitted
    composer = fitted.composer.with_weights(dict.fromkeys(learned, 0))
    return replace(fitted, composer=composer, note=f"The priors would lower {harm}: λ is 0.")


def titles_cost_nothing(composer: Composer, dev: Dev, request: Request) -> bool:
    """Whether dev's metric is no lower with each exact title kept first."""
    if not any(composer.weights.values()) or not request.priors.evidence.corpus.name_sizes.any():
        return False
    places = asks_for_its_first(dev.ranking, request)
    if not len(places):
        return True
    ranking = Candidates(dev.ranking.rows[places], composer.curve(dev.ranking.scores[places]))
    lift = composer.lift(ranking, {name: dev.columns[name][places] for name in composer.names})
    fused = ranking.rescored(ranking.scores + lift, {})
    kept = fused.rescored(fused.scores + title_lifts(fused, np.arange(len(places)), request[places]), {})
    rankings = (
        gather_queries(len(dev.ranking), [(places, dev.judgments.counted(system).top(dev.measure.cutoff))])
        for system in (kept, fused)
    )
    with_titles, without = (dev.judgments.evaluate(system, dev.measure).sum() for system in rankings)
    return bool(with_titles >= without)

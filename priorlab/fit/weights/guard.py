"""The loss decides which λ are kept, and the metric may still turn them down."""

from dataclasses import replace

from priorlab.posterior.fuse import FittedWeights
from priorlab.posterior.harm import Dev

_MOST_UNSHOWN = 0.2  # the share of the top that priors may give to results without a label, beyond the likelihood's


def vetoed(fitted: FittedWeights, dev: Dev, learned: list[str]) -> FittedWeights:
    """With the learned λ at 0 if they lower the metric."""
    harm = dev.harm(fitted.composer, learned)
    if not harm:
        return fitted
    composer = fitted.composer.with_weights(dict.fromkeys(learned, 0))
    return replace(fitted, composer=composer, note=f"The priors would lower {harm}: λ is 0.")


def within_support(fitted: FittedWeights, dev: Dev, learned: list[str]) -> FittedWeights:
    """A log says nothing of what it never showed, so λ is halved until such results take little more of the top.

    `dev.measure` is the share of the top that has a label.
    """
    composer = fitted.composer
    least = dev.values(composer.with_weights(dict.fromkeys(learned, 0))).mean() - _MOST_UNSHOWN
    halvings = 0
    while dev.values(composer).mean() < least:
        halvings += 1
        factor = 0.5 if halvings < 20 else 0.0
        composer = composer.with_weights({name: factor * composer.weights[name] for name in learned})
    if not halvings:
        return fitted
    note = f"λ is halved {halvings} times, since more would fill the top 10 with results that the log never showed."
    return replace(fitted, composer=composer, note=note)

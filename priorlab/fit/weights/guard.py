"""The loss decides which λ are kept, and the metric may still turn them down."""

from dataclasses import replace

from priorlab.posterior.fuse import FittedWeights
from priorlab.posterior.harm import Dev


def vetoed(fitted: FittedWeights, dev: Dev, learned: list[str]) -> FittedWeights:
    """With the learned λ at 0 if they lower the metric."""
    harm = dev.harm(fitted.composer, learned)
    if not harm:
        return fitted
    composer = fitted.composer.with_weights(dict.fromkeys(learned, 0))
    return replace(fitted, composer=composer, note=f"The priors would lower {harm}: λ is 0.")

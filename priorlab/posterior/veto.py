"""The loss decides which λ are kept, and the metric may still turn them down."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from priorlab.core.arrays import by_chunks
from priorlab.core.candidates import Candidates, order
from priorlab.core.console import notice
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import paired
from priorlab.posterior.composer import Composer
from priorlab.posterior.fuse import FittedFusion

_SIGNIFICANCE = 0.10  # one-sided
_MOST_UNSHOWN = 0.2  # the share of the top that priors may give to results without a label, beyond the likelihood's


@dataclass(frozen=True)
class Dev:
    """A fusion's inputs on the dev queries, on which any λ can be tried."""

    ranking: Candidates
    columns: Mapping[str, np.ndarray]  # the raw value of each term
    judgments: Judgments
    measure: Measure

    def values(self, composer: Composer) -> np.ndarray:
        """Each query's metric."""
        rows = self.ranking.rows

        def top_rows(chunk: slice) -> np.ndarray:
            terms = composer.terms({name: self.columns[name][chunk] for name in composer.names})
            scores = composer.curve(self.ranking.scores[chunk]) + sum(terms.values())
            return np.take_along_axis(rows[chunk], order(scores, rows[chunk], self.measure.cutoff), 1)

        top = by_chunks(rows.shape, top_rows)
        return self.judgments.evaluate(Candidates(top, np.zeros(top.shape)), self.measure)

    def harm(self, composer: Composer, names: list[str]) -> str:
        """How these λ lower the metric, against their being 0; empty unless they do so at the stated level."""
        if not len(self.judgments.grades) or not any(composer.weights[name] for name in names):
            return ""
        before, after = self.values(composer.with_weights(dict.fromkeys(names, 0))), self.values(composer)
        change = paired(after, before)
        if change.mean < 0 and change.p / 2 < _SIGNIFICANCE:
            return f"{self.measure.name} on dev from {before.mean():.4f} to {after.mean():.4f}"
        return ""

    def warn_of_harm(self, composer: Composer, set_by_hand: list[str]) -> None:
        if harm := self.harm(composer, set_by_hand):
            notice(f"the weight set by hand for {', '.join(set_by_hand)} is obeyed, though it lowers {harm}")


def vetoed(fitted: FittedFusion, dev: Dev, learned: list[str]) -> FittedFusion:
    """With the learned λ at 0 if they lower the metric."""
    harm = dev.harm(fitted.composer, learned)
    if not harm:
        return fitted
    composer = fitted.composer.with_weights(dict.fromkeys(learned, 0))
    return replace(fitted, composer=composer, verdict=f"The priors would lower {harm}: λ is 0.")


def within_support(fitted: FittedFusion, dev: Dev, learned: list[str]) -> FittedFusion:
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
    verdict = f"λ is halved {halvings} times, since more would fill the top 10 with results that the log never showed."
    return replace(fitted, composer=composer, verdict=verdict)

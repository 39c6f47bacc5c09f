"""Whether some λ lower the metric on dev."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from priorlab.core.arrays import query_chunks
from priorlab.core.candidates import Candidates, gather_queries
from priorlab.core.console import notice
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import paired
from priorlab.posterior.composer import Composer

_SIGNIFICANCE = 0.10  # one-sided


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
        depth = None if self.judgments.passages else self.measure.cutoff
        tops = []
        for chunk in query_chunks(rows.shape):
            ranking = Candidates(rows[chunk], composer.curve(self.ranking.scores[chunk]))
            scores = ranking.scores
            if any(composer.weights.values()):
                scores = scores + composer.lift(ranking, {name: self.columns[name][chunk] for name in composer.names})
            top = self.judgments.counted(ranking.rescored(scores, {}, depth)).top(self.measure.cutoff)
            tops.append((np.arange(chunk.start, chunk.stop), top))
        return self.judgments.evaluate(gather_queries(len(rows), tops), self.measure)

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

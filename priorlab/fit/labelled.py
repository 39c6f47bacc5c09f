"""Some queries with their candidates and labels: what every fit starts from."""

from dataclasses import replace

import numpy as np

from priorlab.core.arrays import by_chunks
from priorlab.core.candidates import Candidates
from priorlab.core.score_curve import ScoreCurve
from priorlab.labels.targets import Targets
from priorlab.posterior.stage import Request
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.trained_on import TrainedOn


class Labelled:
    # Not a dataclass, since Lightning would take one apart in search of tensors.
    def __init__(
        self, request: Request, ranking: Candidates, targets: Targets, curve: ScoreCurve | None = None
    ) -> None:
        self.request, self.ranking, self.targets = request, ranking, targets
        self.curve = curve or ScoreCurve()  # of the ranking's scores

    def with_priors(self, priors: PriorSet) -> "Labelled":
        return Labelled(replace(self.request, priors=priors), self.ranking, self.targets, self.curve)

    def fitting_scores(self) -> np.ndarray:
        """The scores on their curve, with outliers brought in."""
        scores = self.ranking.scores
        if self.curve == ScoreCurve():
            return scores
        return by_chunks(scores.shape, lambda chunk: self.curve.for_fitting(scores[chunk]))

    def counted(self) -> "Labelled":
        """What a loss counts: of a labelled document, the ranker's best passage; and of partial labels, only those."""
        ranking = self.targets.values.counted(self.ranking).ranked() if self.targets.values.passages else self.ranking
        return Labelled(self.request, ranking, self.targets, self.curve).with_labels_only()

    def with_labels_only(self) -> "Labelled":
        """Under partial labels, without the candidates that have none."""
        if not self.targets.is_partial:
            return self
        rows, scores = self.ranking.rows, self.ranking.scores
        is_labelled = np.isfinite(self.targets.values.grades_of(rows))
        query = np.nonzero(is_labelled)[0]
        ranking = Candidates.from_pairs(len(self), query, rows[is_labelled], scores[is_labelled])
        extras = {name: np.zeros(ranking.rows.shape) for name in self.ranking.extras}
        for name, values in extras.items():
            values[ranking.valid] = self.ranking.extras[name][is_labelled]
        return Labelled(self.request, ranking.noting(**extras), self.targets, self.curve)

    def sample(self) -> "Labelled":
        return self[sample_of(len(self), self.ranking.depth)]

    def as_trained_on(self) -> TrainedOn:
        return TrainedOn.of(self.request.queries, self.targets.values, self.request.priors.evidence.corpus)

    def __len__(self) -> int:
        return len(self.ranking)

    def __getitem__(self, positions: np.ndarray) -> "Labelled":
        """Some of the queries, given in rising order."""
        extras = {name: values[positions] for name, values in self.ranking.extras.items()}
        ranking = Candidates(self.ranking.rows[positions], self.ranking.scores[positions], extras=extras)
        return Labelled(self.request[positions], ranking, self.targets[positions], self.curve)


def sample_of(count: int, depth: int) -> np.ndarray:
    """Evenly spread positions of enough queries to settle a few numbers."""
    wanted = max(500, 300_000 // depth)
    return np.arange(0, count, -(-count // wanted) or 1)

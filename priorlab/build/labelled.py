"""Some queries with their candidates and labels: what every fit starts from."""

from dataclasses import replace

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.labels.base import Targets
from priorlab.posterior.stage import Request
from priorlab.priors.prior_set import PriorSet


class Labelled:
    # Not a dataclass, since Lightning would take one apart in search of tensors.
    def __init__(self, request: Request, ranking: Candidates, targets: Targets) -> None:
        self.request, self.ranking, self.targets = request, ranking, targets

    def with_priors(self, priors: PriorSet) -> "Labelled":
        return Labelled(replace(self.request, priors=priors), self.ranking, self.targets)

    def __len__(self) -> int:
        return len(self.ranking)

    def __getitem__(self, positions: np.ndarray) -> "Labelled":
        """Some of the queries, given in rising order."""
        ranking = Candidates(self.ranking.rows[positions], self.ranking.scores[positions])
        return Labelled(self.request[positions], ranking, self.targets[positions])

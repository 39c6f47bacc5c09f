"""trec_eval's measures as a torchmetrics metric."""

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from priorlab.core.candidates import order
from priorlab.metrics.measures import ABSENT, Measure


class RankingMetric(Metric):
    """The mean of a measure over queries, such as `RankingMetric("nDCG@10")`.

    torchmetrics' own retrieval metrics take the ideal list from the retrieved documents, and average ties.
    """

    full_state_update = False
    higher_is_better = True
    total: Tensor
    queries: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.measure = Measure.parse(name)
        self.add_state("total", torch.zeros((), dtype=torch.float64), "sum")
        self.add_state("queries", torch.zeros((), dtype=torch.int64), "sum")

    def update(self, scores: Tensor, rows: Tensor, grades: Tensor, judged: Tensor) -> None:
        """The first three are [queries, depth]. `rows` follow the ids' order, with -1 for padding; an unjudged
        candidate's grade is NaN. `judged` is [queries, any]: every grade of each query, padded with NaN.
        """
        if not len(scores):
            return
        listed, known = rows.cpu().numpy(), judged.cpu().numpy()
        ranks = order(np.where(listed >= 0, scores.detach().cpu().numpy(), -np.inf), listed)
        ranked = np.take_along_axis(np.where(listed >= 0, grades.cpu().numpy(), ABSENT), ranks, 1)
        best = self.measure.best(np.nonzero(~np.isnan(known))[0], known[~np.isnan(known)], len(known))
        self.total += float(self.measure.values(ranked, best).sum())
        self.queries += len(scores)

    def compute(self) -> Tensor:
        return self.total / self.queries.clamp(min=1)

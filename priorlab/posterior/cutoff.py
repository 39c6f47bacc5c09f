"""Return the number of results that has the least expected cost. It needs `calibrate`."""

import numpy as np
from pydantic import PositiveFloat

from priorlab.core.candidates import Candidates
from priorlab.core.table import Table
from priorlab.metrics import prp
from priorlab.metrics.judgments import Judgments
from priorlab.posterior.calibrate import Deciding, probabilities
from priorlab.posterior.stage import Request


class Cutoff(Deciding):
    """`c_fp` is the cost of returning an irrelevant document, and `c_fn` that of missing a relevant one."""

    def __init__(self, c_fp: PositiveFloat = 1, c_fn: PositiveFloat = 1) -> None:
        self.c_fp, self.c_fn = c_fp, c_fn

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        lengths = prp.best_cutoff(probabilities(ranking), self.c_fp, self.c_fn)
        return ranking.keep(np.arange(ranking.depth) < lengths[:, None])

    def report(self, before: Candidates, after: Candidates, request: Request, judgments: Judgments) -> list[Table]:
        probability = probabilities(before)
        relevant = judgments.grades_of(before.rows) >= self.fitted.level
        gaps = np.pad(prp.envelope_gap(probability), ((0, 0), (1, 0)))
        policies = {"least expected cost": after.valid.sum(1)}
        policies |= {f"top {k}": before.valid[:, :k].sum(1) for k in (0, 1, 3, 10)}
        rows = []
        for policy, lengths in policies.items():
            returned = np.arange(before.depth) < lengths[:, None]
            rows.append(
                {
                    "policy": policy,
                    "results": float(lengths.mean()),
                    "expected cost": self._cost(returned, probability),
                    "real cost": self._cost(returned, relevant),
                    "gap to envelope": float(np.take_along_axis(gaps, lengths[:, None], 1).mean()),
                }
            )
        return [Table("Cutoff", rows, [f"Means over queries, with c_fp = {self.c_fp:g} and c_fn = {self.c_fn:g}."])]

    def _cost(self, returned: np.ndarray, probability: np.ndarray) -> float:
        """The mean over queries."""
        costs = np.where(returned, self.c_fp * (1 - probability), self.c_fn * probability)
        return float(costs.sum(1).mean())

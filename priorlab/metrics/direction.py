"""Whether a ranking is reversed."""

from typing import Literal

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import paired

_SURE = 0.01  # two-sided


def better_direction(ranking: Candidates, judgments: Judgments) -> Literal["higher", "lower"] | None:
    """Which scores are the better ones; None where the labels cannot tell."""
    if not len(ranking.rows):
        return None
    measure = Measure.parse("nDCG")  # of the whole list, so that a short one differs from its reverse too
    turned = ranking.rescored(-np.where(ranking.valid, ranking.scores, 0), {})
    difference = paired(judgments.evaluate(turned, measure), judgments.evaluate(ranking, measure))
    if difference.p >= _SURE:
        return None
    return "lower" if difference.mean > 0 else "higher"


def is_surely_better(ranking: Candidates, other: Candidates, judgments: Judgments) -> bool:
    if not len(ranking.rows):
        return False
    measure = Measure.parse("nDCG")
    difference = paired(judgments.evaluate(ranking, measure), judgments.evaluate(other, measure))
    return difference.mean > 0 and difference.p / 2 < 0.05

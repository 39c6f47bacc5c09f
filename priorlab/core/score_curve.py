"""The way from a likelihood's score to log-odds. Every curve is strictly increasing, so alone it changes no ranking."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal, get_args

import numpy as np

from priorlab.core.outliers import inlier_range

CurveName = Literal["identity", "log", "logit", "rank"]
CURVES: tuple[CurveName, ...] = get_args(CurveName)
_PRECISION = 2.0**32  # within which scores are one, as are the ties that a run file's ranks part
_INLIER_WIDTHS = 10
_NORMAL_SCORES = np.linspace(-4, 4, 161)  # at which `rank` has its knots


@dataclass(frozen=True)
class ScoreCurve:
    """`log` measures a score from the foot of the training scores, and `logit` from their foot and their head, so
    that neither depends on units. `rank` is a score's place among all the training scores, as a normal deviate.
    """

    name: CurveName = "identity"
    scores: tuple[float, ...] = ()  # rising knots; for log and logit, two at the foot and two at the head
    values: tuple[float, ...] = ()  # rank's value at each knot
    inliers: tuple[float, ...] = ()  # the least and greatest value that a fit takes at its word; empty for all

    @classmethod
    def fit(cls, name: CurveName, scores: np.ndarray) -> "ScoreCurve":
        """To a flat sample of finite scores. Too few distinct ones give the identity."""
        fractions, exponents = np.frexp(scores)
        rounded = np.ldexp(np.round(fractions * _PRECISION) / _PRECISION, exponents)
        distinct, counts = np.unique(rounded, return_counts=True)
        if name == "identity" or len(distinct) < 6:
            return cls().with_inliers_of(scores)
        if name == "rank":
            shares = (counts.cumsum() - counts / 2) / counts.sum()
            wanted = [NormalDist().cdf(deviate) for deviate in _NORMAL_SCORES]
            knots = np.unique(np.searchsorted(shares, wanted).clip(max=len(shares) - 1))
            knots = np.union1d(knots, [0, len(shares) - 1])
            deviates = tuple(NormalDist().inv_cdf(share) for share in shares[knots])
            return cls(name, tuple(distinct[knots].tolist()), deviates).with_inliers_of(scores)
        step = 1 + len(distinct) // 1000
        knots = distinct[[1, 1 + step, -2 - step, -2]]  # each end may be a placeholder, such as -9999
        return cls(name, tuple(knots.tolist())).with_inliers_of(scores)

    @property
    def is_identity(self) -> bool:
        return self.name == "identity"

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """-inf, which is padding, stays."""
        if self.is_identity:
            return scores
        knots = self.scores
        if self.name == "rank":
            below = _soft_log(np.minimum(scores - knots[0], 0), knots[1] - knots[0])
            above = _soft_log(np.maximum(scores - knots[-1], 0), knots[-1] - knots[-2])
            values = np.interp(scores, knots, self.values) + (below + above) / 10
        else:
            values = _soft_log(scores - knots[0], knots[1] - knots[0])
            if self.name == "logit":
                values = values - _soft_log(knots[-1] - scores, knots[-1] - knots[-2])
        return np.where(scores == -np.inf, -np.inf, values)

    def for_fitting(self, scores: np.ndarray) -> np.ndarray:
        """With outliers brought in, so that they decide no standard deviation and no weight."""
        return self.without_outliers(self(scores))

    def without_outliers(self, values: np.ndarray) -> np.ndarray:
        return values.clip(self.inliers[0], self.inliers[1]) if self.inliers else values

    def with_inliers_of(self, scores: np.ndarray) -> "ScoreCurve":
        """A side on which these scores have no outlier is left open."""
        values = self(scores)
        low, high = inlier_range(values, _INLIER_WIDTHS)
        largest = float(np.finfo(float).max)
        low = low if (values < low).any() else -largest
        high = high if (values > high).any() else largest
        return replace(self, inliers=() if (low, high) == (-largest, largest) else (low, high))


def _soft_log(distances: np.ndarray, unit: float) -> np.ndarray:
    """Like log(distance) from one unit on, and defined below it too."""
    with np.errstate(over="ignore"):
        return np.arcsinh((distances / unit).clip(-1e300, 1e300))

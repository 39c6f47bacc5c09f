"""What a ranker's scores look like, by which another ranker's, or its own reversed, can be told."""

from dataclasses import dataclass, field

import numpy as np

from priorlab.core.arrays import centred, standard_deviation
from priorlab.core.candidates import Candidates
from priorlab.core.outliers import inlier_range

_DEPTHS = (2, 3, 5, 10, 20, 50, 100, 300, 1000)
_MOST_QUERIES, _ENOUGH_QUERIES = 500, 10
_OTHER_SCALE, _OTHER_SCALE_OF_FEW = 3, 20
_LEAST_SKEW, _SURE_ERRORS = 0.3, 4


@dataclass(frozen=True)
class ScoreProfile:
    spreads: dict[int, float] = field(default_factory=dict)  # of each query's top so many
    usual: tuple[float, float] | None = None  # the range of all but the extreme scores
    lean: int = 0  # 1 if a few scores stand far above each list's others, -1 if below, and else 0
    queries: int = _ENOUGH_QUERIES

    @classmethod
    def of(cls, ranking: Candidates) -> "ScoreProfile":
        lists = np.flatnonzero(ranking.valid.sum(1) > 1)
        if not len(lists):
            return cls()
        lists = lists[:: 1 + len(lists) // _MOST_QUERIES]
        valid, scores = ranking.valid[lists], ranking.scores[lists]
        scores = np.where(valid, scores.clip(*inlier_range(scores[valid], 10)), 0)
        deepest = int(valid.sum(1).max())
        depths = [depth for depth in _DEPTHS if depth < deepest] + [deepest]
        varying = [depth for depth in depths if centred(scores[:, :depth], valid[:, :depth]).any()]
        spreads = {depth: standard_deviation(scores[:, :depth], valid[:, :depth]) for depth in varying}
        low, high = np.quantile(scores[valid], (0.01, 0.99)).tolist()
        return cls(spreads, (low, high), _lean(scores, valid), len(lists))

    def other_scale(self, newer: "ScoreProfile") -> float | None:
        """How many times as far the newer scores spread, if that is too far to be the same ranker's."""
        if not self.spreads or not newer.spreads:
            return None
        depth = min(max(self.spreads), max(newer.spreads))
        ratio = newer._spread_at(depth) / self._spread_at(depth)
        limit = _OTHER_SCALE if min(self.queries, newer.queries) >= _ENOUGH_QUERIES else _OTHER_SCALE_OF_FEW
        return None if 1 / limit < ratio < limit else ratio

    def is_mirrored_by(self, newer: "ScoreProfile") -> bool:
        if self.usual is None or newer.usual is None:
            return False
        (low, high), (new_low, new_high) = self.usual, newer.usual
        if self.lean and newer.lean:
            is_as_deep = max(newer.spreads) >= max(self.spreads) / 2  # the top of any list leans upward
            return self.lean != newer.lean and (is_as_deep or newer.lean < 0)
        has_other_sign = low > 0 > new_high or high < 0 < new_low
        return has_other_sign and -new_high <= high and -new_low >= low

    def _spread_at(self, depth: int) -> float:
        return self.spreads[min(self.spreads, key=lambda measured: abs(np.log(measured / depth)))]


def _lean(scores: np.ndarray, valid: np.ndarray) -> int:
    apart, counts = centred(scores, valid), valid.sum(1)
    apart /= np.abs(apart).max(1, keepdims=True).clip(1e-300)
    deviations = np.sqrt(np.square(apart).sum(1) / counts)
    counted = (counts > 2) & (deviations > 0)
    if counted.sum() < _ENOUGH_QUERIES:
        return 0
    skews = (apart**3).sum(1)[counted] / (counts * deviations**3)[counted]
    is_sure = abs(skews.mean()) > max(_LEAST_SKEW, _SURE_ERRORS * skews.std() / np.sqrt(len(skews)))
    return int(np.sign(skews.mean())) if is_sure else 0

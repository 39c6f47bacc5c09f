"""Meet a target for a group's share of the top k, by adding one offset to the group."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from priorlab.core.candidates import Candidates, order
from priorlab.core.component import build
from priorlab.core.context import Context
from priorlab.core.errors import SettingError, under_key
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.posterior.stage import Additive, Request
from priorlab.priors.base import Prior
from priorlab.priors.group import Group
from priorlab.priors.prior_set import PriorSet

_TOLERANCE = 0.02  # how far dev may be from the target, as when ties move many documents at once


@dataclass(frozen=True)
class GroupOffset:
    offset: float
    dev_share: float


@dataclass(frozen=True)
class _Contenders:
    """The best k of the group and the best k of the rest: no others can ever be in the top k."""

    ranking: Candidates
    k: int

    @classmethod
    def among(cls, ranking: Candidates, inside: np.ndarray, k: int) -> "_Contenders":
        place_in_own_side = np.where(inside, inside.cumsum(1), (~inside).cumsum(1))
        return cls(ranking.noting(inside=inside).keep(place_in_own_side <= k).top(2 * k), k)

    @property
    def places(self) -> int:
        """How many are filled in all the queries' top k."""
        return max(1, int(self.ranking.valid[:, : self.k].sum()))

    @property
    def reach(self) -> float:
        """An offset large enough to put the whole group first."""
        scores = self.ranking.scores[self.ranking.valid]
        if not len(scores) or not np.ptp(scores):
            return 1.0
        return 2 * float(np.ptp(scores))

    def share_at(self, offset: float) -> float:
        inside = self.ranking.extras["inside"] & self.ranking.valid
        top = order(np.where(inside, self.ranking.scores + offset, self.ranking.scores), self.ranking.rows)
        return int(np.take_along_axis(inside, top[:, : self.k], 1).sum()) / self.places

    def offset_for(self, target: float) -> float:
        """By bisection. Of the offsets that give the target, it is the nearest to 0."""
        must_rise = self.share_at(0) < target
        low, high = -self.reach, self.reach
        for _ in range(50):
            middle = (low + high) / 2
            share = self.share_at(middle)
            if share < target or (share == target and not must_rise):
                low = middle
            else:
                high = middle
        return min((high, low), key=lambda offset: abs(self.share_at(offset) - target))


class Exposure(Additive):
    """`group` holds a `group` prior's settings. `bound` is exactly, at_least or at_most.

    The offset is fitted on dev and then fixed, so refit it as the collection changes. Several exposure stages are
    fitted in turn, so a later one can disturb an earlier one if their groups overlap.
    """

    needs_dev = True
    fitted_type = GroupOffset
    fitted: GroupOffset

    def __init__(
        self,
        group: dict[str, Any],
        share: Annotated[float, Field(ge=0, le=1)],
        k: PositiveInt = 10,
        bound: Literal["exactly", "at_least", "at_most"] = "exactly",
    ) -> None:
        with under_key("group"):
            self.group = build({**group, "type": "group"}, Group)
        self.share, self.k, self.bound = share, k, bound

    def bind(self, collection: Collection) -> None:
        self._members = PriorSet.bound({"group": self.group}, collection.evidence)

    def fit(self, ranking: Candidates, request: Request, judgments: Judgments) -> None:
        inside = self._members.scores("group", ranking.rows, request.context) > 0
        contenders = _Contenders.among(ranking, inside, self.k)
        offset = 0.0
        if not self._is_met_by(contenders.share_at(0)):
            offset = contenders.offset_for(self.share)
            self._require_within_reach(contenders, offset)
        self.fitted = GroupOffset(offset, contenders.share_at(offset))

    def terms(self, rows: np.ndarray, context: Context, priors: PriorSet) -> dict[str, np.ndarray]:
        return {"exposure": self.fitted.offset * self._members.scores("group", rows, context)}

    def depends_on(self, priors: PriorSet) -> tuple[bool, bool]:
        return self.group.uses_time, False

    def ceiling(self, start: float, end: float, priors: PriorSet) -> np.ndarray | None:
        return self._members.ceiling("group", self.fitted.offset, start, end)

    def without_priors(self) -> None:
        return None

    def scaled_priors(self, priors: PriorSet) -> dict[str, tuple[Prior, float]]:
        return {"exposure": (self.group, self.fitted.offset)}

    def missed_target(self, ranking: Candidates, request: Request) -> float:
        excess = self._share_in(ranking, request) - self.share
        return {"at_least": max(0, -excess), "at_most": max(0, excess), "exactly": abs(excess)}[self.bound]

    def own_priors(self) -> list[Prior]:
        return [self.group]

    @property
    def can_be_exported(self) -> bool:
        """A group that changes with time would be frozen, and drift from its share."""
        return not self.group.uses_time

    def report(self, before: Candidates, after: Candidates, request: Request, judgments: Judgments) -> list[Table]:
        measure = Measure.parse(f"nDCG@{self.k}")
        rows, quality = [], {}
        for name, ranking in (("before", before), ("after", after)):
            quality[name] = float(judgments.evaluate(ranking, measure).mean())
            rows.append({"policy": name, "share": self._share_in(ranking, request), measure.name: quality[name]})
        note = (
            f"Target: {self.bound.replace('_', ' ')} {self.share:.1%} of the top {self.k}. An offset of "
            f"{self.fitted.offset:+.4g} gave {self.fitted.dev_share:.1%} on dev. "
            f"It costs {quality['before'] - quality['after']:.4f} {measure.name} here."
        )
        return [Table(f"Exposure: {self.group.conditions}", rows, [note])]

    def _share_in(self, ranking: Candidates, request: Request) -> float:
        top = ranking.top(self.k)
        return float(self._members.scores("group", top.rows, request.context).sum() / max(1, top.valid.sum()))

    def _is_met_by(self, share: float) -> bool:
        if self.bound == "at_least":
            return share >= self.share
        if self.bound == "at_most":
            return share <= self.share
        return share == self.share

    def _require_within_reach(self, contenders: _Contenders, offset: float) -> None:
        least, most = contenders.share_at(-contenders.reach), contenders.share_at(contenders.reach)
        nearest = contenders.share_at(offset)
        is_near = abs(nearest - self.share) <= max(_TOLERANCE, 1 / contenders.places)
        if least <= self.share <= most and is_near:
            return
        raise SettingError(
            ("share",),
            f"{self.share:.1%} cannot be met: on dev, the group's share of the top {self.k} can range from "
            f"{least:.1%} to {most:.1%}, and the nearest is {nearest:.1%}",
        )

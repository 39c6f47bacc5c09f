"""Meet a target for a group's share of the top k, by adding one offset to the group."""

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
from priorlab.priors.group import Group
from priorlab.priors.prior_set import PriorSet

_TOLERANCE = 0.02  # how far dev may be from the target, as when ties move many documents at once


class Exposure(Additive):
    """`group` holds a group prior's settings. With `at_least` or `at_most`, a target already met costs nothing."""

    needs_dev = True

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
        # Only the best k of each side can ever be in the top k.
        contends = np.where(inside, inside.cumsum(1), (~inside).cumsum(1)) <= self.k
        few = ranking.noting(inside=inside).keep(contends).top(2 * self.k)

        def share_at(offset: float) -> float:
            top = order(few.scores + offset * few.extras["inside"], few.rows)[:, : self.k]
            return float(
                np.take_along_axis(few.extras["inside"] & few.valid, top, 1).sum()
                / max(1, few.valid[:, : self.k].sum())
            )

        now, offset = share_at(0), 0.0
        if not {"exactly": now == self.share, "at_least": now >= self.share, "at_most": now <= self.share}[self.bound]:
            high = 2 * float(np.ptp(few.scores[few.valid])) or 1.0 if few.valid.any() else 1.0
            low, least, most = -high, share_at(-high), share_at(high)
            for _ in range(50):
                middle = (low + high) / 2
                is_short = share_at(middle) < self.share if now < self.share else share_at(middle) <= self.share
                low, high = (middle, high) if is_short else (low, middle)
            offset = min((high, low), key=lambda trial: abs(share_at(trial) - self.share))
            if not least <= self.share <= most or abs(share_at(offset) - self.share) > max(
                _TOLERANCE, 1 / few.valid[:, : self.k].sum()
            ):
                raise SettingError(
                    ("share",),
                    f"{self.share:.1%} cannot be met: on dev, the group's share of the top {self.k} can range from "
                    f"{least:.1%} to {most:.1%}, and the nearest is {share_at(offset):.1%}",
                )
        self.fitted = {"offset": offset, "dev_share": share_at(offset)}

    def terms(self, rows: np.ndarray, context: Context, priors: PriorSet) -> dict[str, np.ndarray]:
        return {"exposure": self.fitted["offset"] * self._members.scores("group", rows, context)}

    def depends_on(self, priors: PriorSet) -> tuple[bool, bool]:
        return self.group.uses_time, False

    def without_priors(self) -> None:
        return None

    def report(self, before: Candidates, after: Candidates, request: Request, judgments: Judgments) -> list[Table]:
        measure, rows = Measure.parse(f"nDCG@{self.k}"), []
        for name, ranking in (("before", before), ("after", after)):
            top = ranking.top(self.k)
            share = self._members.scores("group", top.rows, request.context).sum() / max(1, top.valid.sum())
            rows.append(
                {"policy": name, "share": float(share), measure.name: float(judgments.evaluate(top, measure).mean())}
            )
        note = (
            f"Target: {self.bound.replace('_', ' ')} {self.share:.1%} of the top {self.k}. An offset of "
            f"{self.fitted['offset']:+.4g} gave {self.fitted['dev_share']:.1%} on dev. "
            f"It costs {rows[0][measure.name] - rows[1][measure.name]:.4f} {measure.name} here."  # type: ignore[operator]
        )
        return [Table(f"Exposure: {self.group.describe(1)}", rows, [note])]

"""Membership of a group of documents: the prior behind an exposure target."""

import numpy as np
import polars as pl
from pydantic import PositiveFloat, PositiveInt

from priorlab.core.context import DAY, Context
from priorlab.core.errors import PriorlabError, SettingError, some
from priorlab.data.collection import SideData
from priorlab.data.read.layouts import plain_name
from priorlab.priors.base import Extremes, Prior
from priorlab.priors.events import Events


class Group(Prior):
    """1 for a document that meets every stated condition, else 0.

    `popular_from` is a number of in-links and interactions, counted before the query's time.
    """

    scale = "membership"

    def __init__(
        self,
        column: str | None = None,
        values: list[str] | None = None,
        younger_than_days: PositiveFloat | None = None,
        popular_from: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        if not (column or younger_than_days or popular_from) or bool(column) != bool(values):
            raise SettingError((), "a group takes column with values, younger_than_days, or popular_from")
        self.column = column
        self.wanted = values or []
        self.days = younger_than_days
        self.popular_from = popular_from
        self.uses_time = bool(younger_than_days or popular_from)
        self.inputs = [plain_name(column)] if column else []
        if younger_than_days:
            self.inputs.append("date")
        if popular_from:
            self.inputs += ["links", "interactions"]

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        self._listed = np.full(len(self.corpus), self.column is None)
        if self.column:
            pairs = self.corpus.categories(self.column)
            self._listed[pairs.filter(pl.col("value").is_in(self.wanted))["row"].to_numpy()] = True
        if self.popular_from:
            events = pl.concat([evidence.links.select(doc="target", time="time"), evidence.interactions["doc", "time"]])
            self._events = Events(
                len(self.corpus), events["doc"].to_numpy(), events["time"].to_numpy(), np.ones(len(events))
            )

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        if self.column and not self._listed.any():
            held = self.corpus.categories(self.column)["value"].unique(maintain_order=True)
            raise PriorlabError(f"no document's {self.column} is {some(self.wanted)}; some are {some(held, 6)}")

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return self._inside(rows, context.times, context.times)

    def extremes_between(self, rows: np.ndarray, start: float, end: float) -> Extremes:
        early, late = np.full(len(rows), start), np.full(len(rows), end)
        return self._inside(rows, aged_at=late, counted_at=early), self._inside(rows, aged_at=early, counted_at=late)

    def _inside(self, rows: np.ndarray, aged_at: np.ndarray, counted_at: np.ndarray) -> np.ndarray:
        inside = self._listed[rows]
        if self.days:
            inside &= self.evidence.ages(rows, aged_at) < self.days * DAY
        if self.popular_from:
            inside &= self._events.before(rows, counted_at, self.evidence.now)[:, 0] >= self.popular_from
        return inside.astype(float)

    def score_of_new_document(self, weight: float) -> float:
        if self.popular_from:
            return 0.0
        # Its column cannot be seen, and an edited page must not be demoted for that.
        return float(not self.column or weight > 0)

    def describe(self, weight: float) -> str:
        return f"{'Favours' if weight > 0 else 'Demotes'} documents where {self.conditions}."

    @property
    def conditions(self) -> str:
        conditions = []
        if self.column:
            conditions.append(f"{self.column} is {some(self.wanted)}")
        if self.days:
            conditions.append(f"the age is under {self.days:g} days")
        if self.popular_from:
            conditions.append(f"there are {self.popular_from} or more links and interactions")
        return " and ".join(conditions)

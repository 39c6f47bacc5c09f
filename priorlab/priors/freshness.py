"""A learned curve of a document's age."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from priorlab.core.context import Context, duration
from priorlab.core.errors import PriorlabError
from priorlab.priors.base import Extremes, Prior, as_tensor
from priorlab.priors.descriptions import describe_curve
from priorlab.priors.parts import Curve
from priorlab.priors.served_forms import AgeCurve

AGE_SHIFT = 3600.0  # seconds added to an age before its log is taken


class Freshness(Prior):
    """Piecewise linear in log age, so it may fall, rise or do both.

    Undated documents share one learned value. If training met none, or had no labels, they get the median age.
    """

    inputs = ("date",)
    is_tabular = True
    uses_time = True
    typical_ages: Tensor
    undated_place: Tensor  # on the curve; empty where undated documents have a learned value

    def __init__(self, segments: PositiveInt = 12) -> None:
        super().__init__()
        self.curve = Curve(segments)
        self.register_buffer("typical_ages", torch.zeros(0, dtype=torch.float64))
        self.register_buffer("undated_place", torch.zeros(0))

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        ages = self.evidence.ages(rows, context.times)
        if np.isnan(ages).all():
            raise PriorlabError(
                "freshness needs dates, and no candidate has one; see --columns.corpus.date, or leave it out"
            )
        self.curve.fit(np.log(ages + AGE_SHIFT))
        self.typical_ages = torch.tensor(np.nanquantile(ages, np.linspace(0.005, 0.995, 100)))
        if not self.is_trainable or not np.isnan(ages).any():  # so nothing says what an undated document is worth
            self.undated_place = torch.tensor(self._places(np.nanmedian(ages, keepdims=True)))

    def assume(self) -> str:
        self.curve.straighten(-1)
        return "newer is better, by the log of age"

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return self._places(self.evidence.ages(rows, context.times))

    def _places(self, ages: np.ndarray) -> np.ndarray:
        places = self.curve.transform(np.log(ages + AGE_SHIFT))
        return np.nan_to_num(places, nan=self.undated_place.item()) if len(self.undated_place) else places

    def forward(self, *features: Tensor) -> Tensor:
        return self.curve(*features)

    def penalty(self) -> Tensor:
        return self.curve.penalty()

    def extremes_between(self, rows: np.ndarray, start: float, end: float) -> Extremes:
        first, last = (self.evidence.ages(rows, np.array([time])) for time in (start, end))
        ends = self.at(first), self.at(last)
        lowest, highest = np.minimum(*ends), np.maximum(*ends)
        for log_age, height in zip(*self.curve.corners(), strict=True):
            age = np.exp(log_age) - AGE_SHIFT
            passing = np.flatnonzero((first <= age) & (age <= last))
            lowest[passing] = np.minimum(lowest[passing], height)
            highest[passing] = np.maximum(highest[passing], height)
        return lowest, highest

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        treatment = "count as being of the median age" if len(self.undated_place) else "share one learned value"
        return np.isnan(self.corpus.dates[rows]), f"have no date, and {treatment}"

    def served_form(self) -> AgeCurve | None:
        """A subclass keeps it for as long as its scores depend on the age alone."""
        dated = np.flatnonzero(~np.isnan(self.corpus.dates))[:1]
        if not len(dated):
            return None
        undated = np.flatnonzero(np.isnan(self.corpus.dates))[:1]
        log_ages, _ = self.curve.corners()
        times = self.corpus.dates[dated] + np.exp(log_ages) - AGE_SHIFT
        values = self.scores(dated.repeat(len(times)), Context(times, np.full(len(times), "", object)))
        if_undated = self.scores(undated, Context.single())[0] if len(undated) else self.at(np.array([np.nan]))[0]
        form = AgeCurve(log_ages, values, AGE_SHIFT, float(if_undated))

        rows = np.arange(0, len(self.corpus), 1 + len(self.corpus) // 1000)
        context = Context.single().repeated(len(rows))
        is_same = np.allclose(form.at(self.evidence.ages(rows, context.times)), self.scores(rows, context), atol=1e-3)
        return form if is_same else None

    @torch.no_grad()
    def at(self, ages: np.ndarray) -> np.ndarray:
        return self.curve(as_tensor(self._places(ages)).to(self.curve.knots.device)).cpu().numpy().astype(float)

    def describe(self, weight: float) -> str:
        ages = self.typical_ages.numpy()[:95]  # with the very newest, since a steep early fall is common
        kinds = ("new documents", "a middling age", "old documents")
        return describe_curve(ages, weight * self.at(ages), kinds, duration)

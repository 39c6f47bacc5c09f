"""A prior from one column of the corpus."""

from typing import Literal

import numpy as np
import polars as pl
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import SettingError
from priorlab.core.outliers import clip_outliers
from priorlab.data.collection import SideData
from priorlab.data.read.layouts import plain_name
from priorlab.priors.base import Prior
from priorlab.priors.descriptions import QUANTILES, describe_curve, rounded, times
from priorlab.priors.leakage import leaks_labels
from priorlab.priors.parts import Categories, Curve
from priorlab.storage.digest import text_keys


class Field(Prior):
    """A number gets a learned curve over its quantiles, and a category a regularised offset. `raw` is used as it is.

    A missing value gets one learned value, or the mean for `raw`. A column is refused as target leakage if it alone
    orders over 90% of relevant and non-relevant pairs correctly. Set `keep` if it was known before the labels.
    """

    is_tabular = True

    def __init__(
        self,
        column: str,
        kind: Literal["number", "category", "raw"] = "number",
        segments: PositiveInt = 8,
        deviation: PositiveFloat = 0.5,
        keep: bool = False,
    ) -> None:
        super().__init__()
        self.column, self.kind, self.keep = plain_name(column), kind, keep
        self.inputs = (self.column,)
        self.head: Curve | Categories | None = None
        if kind == "number":
            self.head = Curve(segments)
        elif kind == "category":
            self.head = Categories(self.column, deviation)
        else:
            self.scale = "unknown"

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        if isinstance(self.head, Categories):
            self.corpus.require_field(self.column)
            self.head.bind(self.corpus)
            return
        hint = ". For a column of names or labels, set kind: category"
        self.numbers = self.corpus.numbers(self.column, hint)
        if self.head is None:
            self.numbers, wild = clip_outliers(self.numbers)
            if wild:
                notice(f"{wild:,} values of {self.column} lie far beyond all the others, and count as the nearest")
        known = np.count_nonzero(~np.isnan(self.numbers))
        self._mean = float(np.nan_to_num(np.nansum(self.numbers) / max(1, known)))

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        if isinstance(self.head, Categories):
            self.head.fit(rows)
        elif isinstance(self.head, Curve):
            self.head.fit(self.numbers[rows], by_quantile=True)

    def screen(self, rows: np.ndarray, gains: np.ndarray) -> None:
        if not self.keep and self.leaks_labels(rows, gains):
            raise SettingError(("keep",), f"must be true if this is to be used: {self.suspicion}")

    def leaks_labels(self, rows: np.ndarray, gains: np.ndarray) -> bool:
        head = self.head
        if isinstance(head, Categories):
            return leaks_labels(lambda listed: head.transform(listed)[:, 0], rows, gains)
        return leaks_labels(self.numbers.take, rows, gains)

    @property
    def suspicion(self) -> str:
        return f"the field {self.column} predicts the labels so well that it may be made from them"

    @property
    def fields_read(self) -> list[str]:
        return [self.column]

    def assume(self) -> str:
        if not isinstance(self.head, Curve):
            return ""
        self.head.straighten(1)
        return f"a higher {self.column} is better, by its rank among the others"

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        if isinstance(self.head, Categories):
            return self.head.transform(rows)
        numbers = self.numbers[rows]
        return self.head.transform(numbers) if isinstance(self.head, Curve) else np.nan_to_num(numbers, nan=self._mean)

    def forward(self, *features: Tensor) -> Tensor:
        return features[0] if self.head is None else self.head(*features)

    def penalty(self) -> Tensor | float:
        return self.head.penalty() if isinstance(self.head, Curve | Categories) else 0.0

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        lacks = self.head.lacks(rows) if isinstance(self.head, Categories) else np.isnan(self.numbers[rows])
        treatment = "get its mean" if self.head is None else "share one learned value"
        return lacks, f"have no {self.column}, and {treatment}"

    def describe(self, weight: float) -> str:
        if isinstance(self.head, Categories):
            offsets = self.offsets_by_value()
            if not len(offsets):
                return ""
            (best, _, high), (worst, _, low) = offsets.sort(weight * pl.col("offset"), descending=True)[[0, -1]].rows()
            return f"Favours the {self.column} '{best}': {times(weight * (high - low))} the odds of '{worst}'."
        if np.isnan(self.numbers).all():
            return ""
        inputs = np.nanquantile(self.numbers, QUANTILES, method="nearest")
        if inputs[0] == inputs[-1]:  # as for a flag that few documents have
            inputs = np.array([np.nanmin(self.numbers), np.nanmax(self.numbers)])
        values = np.interp(inputs, *self.head.corners()) if self.head else inputs
        kinds = (f"low {self.column}", f"middling {self.column}", f"high {self.column}")
        return describe_curve(inputs, weight * values, kinds, rounded)

    def offsets_by_value(self) -> pl.DataFrame:
        """Of a category. Columns value, count and offset, the best first."""
        assert isinstance(self.head, Categories)
        counts, offsets = self.corpus.categories(self.column)["value"].value_counts().sort("value"), self.head.offsets
        learned = np.append(0, offsets.values.detach().cpu().numpy())[offsets.transform(text_keys(counts["value"]))]
        return counts.with_columns(offset=learned).sort("offset", descending=True, maintain_order=True)

"""The two learned shapes that tabular priors are made of."""

import numpy as np
import torch
from torch import Tensor, nn

from priorlab.core.arrays import find
from priorlab.core.outliers import tamed
from priorlab.data.corpus import Corpus
from priorlab.priors.base import look_up
from priorlab.storage.digest import text_keys

_MOST_VALUES = 8  # of a list, such as authors


class Shape(nn.Module):
    """Has one parameter whose freedom the data sets, between none and what its penalty allows."""

    @property
    def freedom(self) -> nn.Parameter:
        raise NotImplementedError


class Curve(Shape):
    """A piecewise-linear function, flat past its ends, that shrinks toward a straight line.

    A missing input has a learned value of its own.
    """

    knots: Tensor

    def __init__(self, segments: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(0, dtype=torch.float64))
        self.rise = nn.Parameter(torch.zeros(()))
        self.bends = nn.Parameter(torch.zeros(segments))
        self.if_missing = nn.Parameter(torch.zeros(()))

    def span(self, values: np.ndarray, by_quantile: bool = False) -> None:
        known = values[~np.isnan(values)]
        if not len(known):
            known = np.zeros(1)
        # The ends are values that occur, and never the most extreme, which may be wild.
        low, high = np.quantile(known, 0.001, method="higher"), np.quantile(known, 0.999, method="lower")
        if not low < high:  # nearly all the values are equal
            low, high = known.min(), known.max()
        steps = np.linspace(0, 1, len(self.bends) + 1)
        knots = np.quantile(tamed(known)[0].clip(low, high), steps) if by_quantile else low + steps * (high - low)
        self.knots = torch.tensor(np.unique(knots))

    def straighten(self, rise: float) -> None:
        self.rise.data.fill_(rise)

    def place(self, values: np.ndarray) -> np.ndarray:
        """Each value's position along the knots; NaN stays."""
        knots = self.knots.cpu().numpy()
        places = np.interp(values, knots, np.linspace(0, len(self.bends), len(knots)))
        return np.where(np.isnan(values), np.nan, places).astype(np.float32)

    @torch.no_grad()
    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising inputs and their values, between which the curve is straight."""
        knots = self.knots.cpu().numpy()
        bends = np.interp(np.arange(len(self.bends) + 1), np.linspace(0, len(self.bends), len(knots)), knots)
        inputs = np.union1d(knots, bends)
        return inputs, self(torch.tensor(self.place(inputs), device=self.bends.device)).cpu().numpy().astype(float)

    def forward(self, places: Tensor) -> Tensor:
        count = len(self.bends)
        slopes = 4 * (self.rise + self.bends) / count
        heights = torch.cat([slopes.new_zeros(1), slopes.cumsum(0)])
        known = places.nan_to_num(0)
        segment = known.floor().clamp(max=count - 1)
        slots = segment.long()
        values = look_up(heights - heights.mean(), slots) + (known - segment) * look_up(slopes, slots)
        return torch.where(places.isnan(), self.if_missing, values)

    def penalty(self) -> Tensor:
        bending = self.bends.square().sum() + self.bends.diff().square().sum()
        return (self.rise.square() + bending + self.if_missing.square()) / 2

    @property
    def freedom(self) -> nn.Parameter:
        return self.bends


class Offsets(Shape):
    """A learned number for each key, under a Gaussian prior: little evidence leaves it near 0, and none at 0."""

    keys: Tensor

    def __init__(self, deviation: float) -> None:
        super().__init__()
        self.deviation = deviation
        self.register_buffer("keys", torch.zeros(0, dtype=torch.int64))
        self.values = nn.Parameter(torch.zeros(0))

    def span(self, keys: np.ndarray) -> None:
        self.keys = torch.tensor(np.unique(keys))
        self.values = nn.Parameter(torch.zeros(len(self.keys)))

    def place(self, keys: np.ndarray) -> np.ndarray:
        """Slot 0 is for unseen keys."""
        return (find(self.keys.cpu().numpy(), keys) + 1).astype(np.int32)

    def forward(self, slots: Tensor) -> Tensor:
        return look_up(torch.cat([self.values.new_zeros(1), self.values]), slots)

    def penalty(self) -> Tensor:
        return self.values.square().sum() / (2 * self.deviation**2)

    @property
    def freedom(self) -> nn.Parameter:
        return self.values


class Categories(nn.Module):
    """The mean offset of a document's values of one field. Having no value has a learned worth too."""

    def __init__(self, field: str, deviation: float) -> None:
        super().__init__()
        self.field, self.offsets = field, Offsets(deviation)
        self.if_missing = nn.Parameter(torch.zeros(()))

    def bind(self, corpus: Corpus) -> None:
        """Lay the field out as [documents, values] keys, with 0 for none."""
        self._keys = np.zeros((len(corpus), 1), np.int64)
        if self.field in corpus.field_names:
            pairs = corpus.categories(self.field)
            rows = pairs["row"].to_numpy()
            names = pairs["value"].unique().sort()
            keys = text_keys(names)[names.search_sorted(pairs["value"]).to_numpy()]
            column = np.arange(len(rows)) - np.searchsorted(rows, rows)
            self._keys = np.zeros((len(corpus), min(column.max(initial=0) + 1, _MOST_VALUES)), np.int64)
            kept = column < _MOST_VALUES
            self._keys[rows[kept], column[kept]] = keys[kept]

    def span(self, rows: np.ndarray) -> None:
        keys = self._keys[rows]
        self.offsets.span(keys[keys != 0])

    def lacks(self, rows: np.ndarray) -> np.ndarray:
        return self._keys[rows, 0] == 0

    def place(self, rows: np.ndarray) -> np.ndarray:
        keys = self._keys[rows]
        slots = np.full(keys.shape, -1, np.min_scalar_type(-2 - len(self.offsets.keys)))
        slots[keys != 0] = self.offsets.place(keys[keys != 0])
        return slots

    def forward(self, slots: Tensor) -> Tensor:
        if slots.shape[-1] == 1:  # the usual case, in one look-up
            table = torch.cat([self.if_missing[None], self.if_missing.new_zeros(1), self.offsets.values])
            return look_up(table, slots[..., 0].long() + 1)
        count = (slots >= 0).sum(-1)
        return torch.where(count > 0, self.offsets(slots.clamp(min=0)).sum(-1) / count.clamp(min=1), self.if_missing)

    def penalty(self) -> Tensor:
        return self.offsets.penalty() + self.if_missing.square() / 2

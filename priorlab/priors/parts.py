"""The learned shapes that tabular priors are made of."""

import math
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from priorlab.core.arrays import find
from priorlab.core.outliers import clip_outliers
from priorlab.data.corpus import Corpus
from priorlab.priors.base import look_up
from priorlab.storage.digest import text_keys

Kind = Literal["fields", "curves", "categories", "documents"]
KINDS: tuple[Kind, ...] = get_args(Kind)  # from the coarsest to the finest
# The less evidence a shape has for each parameter, the more it would only memorise it. At these, its penalty doubles.
_QUERIES_A_BEND, _OBSERVATIONS_AN_ENTRY = 128, 16
_GRADIENT_NOISE = 1.5  # the listwise loss's standard deviation for one observation, roughly
_MISSING_SHARE = 0.25  # of the documents, as a guess
_MOST_VALUES = 8  # of a list, such as authors


class Regularised(nn.Module):
    """Its penalty is multiplied by `regularisation`, which training chooses once for all the parts of its kind."""

    kind: Kind
    regularisation = 1.0  # which is cautious: held-out queries may show that less will do
    queries = observations = 1000.0  # that it is trained on
    documents = math.inf  # that have an offset in the same fit

    @property
    def is_in_use(self) -> bool:
        return True


class Curve(Regularised):
    """A piecewise-linear function, flat past its ends, that shrinks toward a straight line.

    A missing input has a learned value of its own.
    """

    kind = "curves"
    knots: Tensor

    def __init__(self, segments: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(0, dtype=torch.float64))
        self.rise = nn.Parameter(torch.zeros(()))
        self.bends = nn.Parameter(torch.zeros(segments))
        self.if_missing = nn.Parameter(torch.zeros(()))

    def fit(self, values: np.ndarray, by_quantile: bool = False) -> None:
        known = values[~np.isnan(values)]
        if not len(known):
            known = np.zeros(1)
        # The ends are values that occur, and never the most extreme, which may be wild.
        low, high = np.quantile(known, 0.001, method="higher"), np.quantile(known, 0.999, method="lower")
        if not low < high:  # nearly all the values are equal
            low, high = known.min(), known.max()
        steps = np.linspace(0, 1, len(self.bends) + 1)
        knots = (
            np.quantile(clip_outliers(known)[0].clip(low, high), steps) if by_quantile else low + steps * (high - low)
        )
        self.knots = torch.tensor(np.unique(knots))

    def straighten(self, rise: float) -> None:
        self.rise.data.fill_(rise)

    def transform(self, values: np.ndarray) -> np.ndarray:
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
        return inputs, self(torch.tensor(self.transform(inputs), device=self.bends.device)).cpu().numpy().astype(float)

    def forward(self, places: Tensor) -> Tensor:
        heights, slopes = self._shape()
        known = places.nan_to_num(0)
        segment = known.floor().clamp(max=len(self.bends) - 1)
        slots = segment.long()
        values = look_up(heights, slots) + (known - segment) * look_up(slopes, slots)
        return torch.where(places.isnan(), self.if_missing, values)

    def penalty(self) -> Tensor:
        stiffness = 1 + _QUERIES_A_BEND * len(self.bends) / self.queries
        bending = self.bends.square().sum() + self.bends.diff().square().sum()
        return (self.rise.square() + self.regularisation * stiffness * bending + self.if_missing.square()) / 2

    def mean_square(self) -> Tensor:
        """Roughly, of its values."""
        return self._shape()[0].square().mean() + _MISSING_SHARE * self.if_missing.square()

    def _shape(self) -> tuple[Tensor, Tensor]:
        """The height at each knot, with a mean of 0, and the slope after it."""
        slopes = 4 * (self.rise + self.bends) / len(self.bends)
        heights = torch.cat([slopes.new_zeros(1), slopes.cumsum(0)])
        return heights - heights.mean(), slopes


class Offsets(Regularised):
    """A learned number for each key, under a Gaussian prior: little evidence leaves it near 0, and none at 0."""

    keys: Tensor

    def __init__(self, kind: Kind, deviation: float) -> None:
        super().__init__()
        self.kind, self.deviation = kind, deviation
        self.register_buffer("keys", torch.zeros(0, dtype=torch.int64))
        self.values = nn.Parameter(torch.zeros(0))

    def fit(self, keys: np.ndarray) -> None:
        self.keys = torch.tensor(np.unique(keys))
        self.values = nn.Parameter(torch.zeros(len(self.keys)))

    def transform(self, keys: np.ndarray) -> np.ndarray:
        """Slot 0 is for unseen keys."""
        return (find(self.keys.cpu().numpy(), keys) + 1).astype(np.int32)

    def forward(self, slots: Tensor) -> Tensor:
        return look_up(torch.cat([self.values.new_zeros(1), self.values]), slots)

    def penalty(self) -> Tensor:
        return self.values.square().sum() / (2 * self.penalised_deviation**2)

    @property
    def penalised_deviation(self) -> float:
        sparseness = 1 + _OBSERVATIONS_AN_ENTRY * len(self.values) / self.observations
        return self.deviation / math.sqrt(self.regularisation * sparseness)

    @property
    def is_in_use(self) -> bool:
        return len(self.keys) > 0


class Selection(Regularised):
    """A group lasso, which holds at about 0 every term of a sum that is no larger than chance would make it."""

    kind = "fields"

    def penalty(self, mean_squares: Tensor) -> Tensor:
        """√(2·ln m) · √n · Σ_j rms_j, for m terms and n observations: the universal threshold of the lasso.

        Offsets for D documents can stand in for any field, so beside them a field has 1 / (1/n + 1/D) observations.
        With n, the threshold would outgrow the offsets' penalty, and new documents would lose their fields' effect.
        """
        effective = 1 / (1 / self.observations + 1 / self.documents)
        threshold = _GRADIENT_NOISE * math.sqrt(2 * math.log(len(mean_squares)) * effective)
        smoothing = 0.1**2 / self.observations  # a tenth of a standard error, so that L-BFGS meets no corner
        return self.regularisation * threshold * (mean_squares + smoothing).sqrt().sum()


class Categories(nn.Module):
    """The mean offset of a document's values of one field. Having no value has a learned offset too."""

    def __init__(self, field: str, deviation: float) -> None:
        super().__init__()
        self.field, self.offsets = field, Offsets("categories", deviation)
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

    def fit(self, rows: np.ndarray) -> None:
        keys = self._keys[rows]
        self.offsets.fit(keys[keys != 0])

    def lacks(self, rows: np.ndarray) -> np.ndarray:
        return self._keys[rows, 0] == 0

    def transform(self, rows: np.ndarray) -> np.ndarray:
        keys = self._keys[rows]
        slots = np.full(keys.shape, -1, np.min_scalar_type(-2 - len(self.offsets.keys)))
        slots[keys != 0] = self.offsets.transform(keys[keys != 0])
        return slots

    def forward(self, slots: Tensor) -> Tensor:
        if slots.shape[-1] == 1:  # the usual case, in one look-up
            table = torch.cat([self.if_missing[None], self.if_missing.new_zeros(1), self.offsets.values])
            return look_up(table, slots[..., 0].long() + 1)
        count = (slots >= 0).sum(-1)
        return torch.where(count > 0, self.offsets(slots.clamp(min=0)).sum(-1) / count.clamp(min=1), self.if_missing)

    def penalty(self) -> Tensor:
        return self.offsets.penalty() + self.if_missing.square() / 2

    def mean_square(self) -> Tensor:
        """Roughly, of its values."""
        values = self.offsets.values
        return values.square().sum() / max(1, len(values)) + _MISSING_SHARE * self.if_missing.square()

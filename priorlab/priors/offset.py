"""A correction for each document that training has seen."""

import numpy as np
from pydantic import PositiveFloat
from torch import Tensor

from priorlab.core.context import Context
from priorlab.priors.base import Prior
from priorlab.priors.parts import Offsets


class Offset(Prior):
    """Others get 0. `deviation` is the standard deviation, in log-odds, of the Gaussian that regularises offsets."""

    inputs = ("id",)
    is_tabular = True

    def __init__(self, deviation: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.offsets = Offsets("documents", deviation)

    @property
    def learning_rate(self) -> float:  # type: ignore[override]
        """Adam's steps must stay small beside the offsets, or λ would magnify their jitter."""
        return Prior.learning_rate * self.offsets.penalised_deviation

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        self.offsets.fit(self.corpus.label_keys[rows])

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return self.offsets.transform(self.corpus.label_keys[rows])

    def forward(self, *features: Tensor) -> Tensor:
        return self.offsets(*features)

    def penalty(self) -> Tensor:
        return self.offsets.penalty()

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        return self.offsets.transform(self.corpus.label_keys[rows]) == 0, "were not seen in training, and get 0"

    def score_of_new_document(self, weight: float) -> float:
        return 0.0

    def describe(self, weight: float) -> str:
        return "Favours documents that did well in training."

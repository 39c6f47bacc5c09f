"""A learned curve of a document's length."""

import numpy as np
from pydantic import PositiveInt
from torch import Tensor

from priorlab.core.context import Context
from priorlab.priors.base import Prior
from priorlab.priors.parts import Curve


class Length(Prior):
    """Piecewise linear in the log of the number of words."""

    inputs = ("text",)
    is_tabular = True

    def __init__(self, segments: PositiveInt = 6) -> None:
        super().__init__()
        self.curve = Curve(segments)

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        self.corpus.require_text("the length prior")
        self.curve.span(self._log_words(rows))

    def assume(self) -> str:
        self.curve.straighten(1)
        return "longer is better, by the log of the number of words"

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return self.curve.place(self._log_words(rows))

    def forward(self, *features: Tensor) -> Tensor:
        return self.curve(*features)

    def penalty(self) -> Tensor:
        return self.curve.penalty()

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        return self.corpus.words[rows] == 0, "have no text, and share one learned value"

    def _log_words(self, rows: np.ndarray) -> np.ndarray:
        words = self.corpus.words[rows]
        return np.log(np.where(words > 0, words, np.nan))

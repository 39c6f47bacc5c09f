"""A learned curve of a document's length."""

import numpy as np
import polars as pl
import torch
from pydantic import PositiveInt
from torch import Tensor

from priorlab.core.arrays import evenly_spaced, slices
from priorlab.core.context import Context
from priorlab.data.words import count_words
from priorlab.priors.base import Prior
from priorlab.priors.descriptions import QUANTILES, describe_curve
from priorlab.priors.parts import Curve
from priorlab.storage.migrations import older_word_counts


class Length(Prior):
    """Piecewise linear in the log of the number of words. Documents without text share one learned value."""

    inputs = ("text",)
    is_tabular = True
    unicode_words: Tensor  # empty in a prior from before words were Unicode's

    def __init__(self, segments: PositiveInt = 6) -> None:
        super().__init__()
        self.curve = Curve(segments)
        self.register_buffer("unicode_words", torch.zeros(0))

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        self.corpus.require_text("the length prior")
        self.unicode_words = torch.ones(1)
        self.curve.fit(self._log_words(rows))

    def assume(self) -> str:
        self.curve.straighten(1)
        return "longer is better, by the log of the number of words"

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return self.curve.transform(self._log_words(rows))

    def forward(self, *features: Tensor) -> Tensor:
        return self.curve(*features)

    def penalty(self) -> Tensor:
        return self.curve.penalty()

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        return self.corpus.words[rows] == 0, "have no text, and share one learned value"

    def describe(self, weight: float) -> str:
        words = self._words(evenly_spaced(len(self.corpus), 5000))
        if not words.any():
            return ""
        words = np.quantile(words[words > 0], QUANTILES, method="nearest")
        log_odds = weight * np.interp(np.log(words), *self.curve.corners())
        kinds = ("short texts", "a middling length", "long texts")
        return describe_curve(words, log_odds, kinds, lambda count: f"{count:,} words")

    def _log_words(self, rows: np.ndarray) -> np.ndarray:
        words = self._words(rows)
        return np.log(np.where(words > 0, words, np.nan))

    def _words(self, rows: np.ndarray) -> np.ndarray:
        """Counted as they were when it was fitted."""
        if len(self.unicode_words) and not self.corpus.has_older_counts:
            return self.corpus.words[rows]
        count = count_words if len(self.unicode_words) else older_word_counts
        distinct, places = np.unique(rows, return_inverse=True)
        words = np.zeros(len(distinct), int)
        for part in slices(len(distinct), 20_000):
            words[part] = count(pl.Series(self.corpus.texts(distinct[part]), dtype=pl.String))
        return words[places]

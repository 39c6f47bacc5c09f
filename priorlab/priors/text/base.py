"""Priors that read a document's text alone, and so work on any corpus."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from priorlab.core.arrays import slices
from priorlab.core.context import Context
from priorlab.priors.base import Prior
from priorlab.priors.state import make_saved_layers
from priorlab.priors.text.distillation import TokenTable
from priorlab.storage.cache import memoised

Tokeniser = Callable[[list[str]], list[np.ndarray]]


class TextPrior(Prior):
    """Implement `score_texts`. Its scores are cached by text, and `priorlab score` can resume and use Ray."""

    inputs = ("text",)
    is_costly = True  # whether its scores are worth caching by text
    dtype = torch.float32  # that it is trained in, unless training.precision says otherwise
    _only_if_set = ("batch_tokens", "gradient_checkpointing")

    def score_texts(self, texts: list[str]) -> np.ndarray:
        """float32, without gradients, as fast as it goes."""
        raise NotImplementedError

    @property
    def texts_at_once(self) -> int:
        """How many `score_texts` is best given. Their scores are saved together."""
        return 1024 if self.is_costly else 50_000

    def read_ahead(self, parts: Iterable[list[str]]) -> Iterable[list[str]]:
        """The same parts, for `score_texts`. A prior may prepare the next one while this one is scored."""
        return parts

    def tokeniser(self) -> Tokeniser | None:
        """Given one, a loader's workers run it. `forward` then also gets the tokens of its distinct rows, in order."""
        return None

    def teaching_tokens(self) -> TokenTable | None:
        """Its model's, for a student to start from."""
        return None

    def teaching_states(self, texts: list[str]) -> np.ndarray | None:
        """[texts, any]: what its scores are computed from, for a student to learn as well."""
        return None

    def report_truncation(self) -> None:
        """Say how many of the corpus's documents are longer than it reads."""

    def check_requests(self, context: Context) -> None:
        self.report_truncation()

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return rows

    def scores(self, rows: np.ndarray, context: Context) -> np.ndarray:
        def compute(texts: list[str]) -> list[bytes]:
            return [score.tobytes() for score in self.score_texts(texts)]

        def divide(texts: list[str]) -> Iterable[list[str]]:
            return self.read_ahead(texts[part] for part in slices(len(texts), self.texts_at_once))

        make_saved_layers(self)
        scores = np.empty(len(rows))
        key = self.fingerprint if self.is_costly else None
        for part in slices(len(rows), 16 * self.texts_at_once if key else self.texts_at_once):
            texts = self.corpus.texts(rows[part])
            if key:
                stored = memoised(key, texts, compute, "Scoring", divide)
                scores[part] = np.frombuffer(b"".join(stored), np.float32)
            else:
                scores[part] = self.score_texts(texts)
        return scores

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        self.corpus.require_text(f"the {self.spec()['type']} prior")

    def describe(self, weight: float) -> str:
        return "Judges the text. `audit --details` lists its best and worst."

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        return self.corpus.words[rows] == 0, "have no text, and are scored as an empty one"

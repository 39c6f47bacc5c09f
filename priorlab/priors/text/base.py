"""Priors that read a document's text alone, and so work on any corpus."""

from collections.abc import Callable

import numpy as np

from priorlab.core.arrays import slices
from priorlab.core.context import Context
from priorlab.priors.base import Prior
from priorlab.priors.state import make_saved_layers
from priorlab.priors.text.distillation import TokenTable
from priorlab.storage.cache import memoised

Tokeniser = Callable[[list[str]], np.ndarray]  # to [texts, tokens], padded with -1


class TextPrior(Prior):
    """Implement `score_texts`. Its scores are cached by text, and `priorlab score` can resume and use Ray."""

    inputs = ("text",)
    is_costly = True  # whether its scores are worth caching by text

    def score_texts(self, texts: list[str]) -> np.ndarray:
        """float32, without gradients, as fast as it goes."""
        raise NotImplementedError

    def tokeniser(self) -> Tokeniser | None:
        """Given one, a loader's workers run it. `forward` then also gets the tokens of its distinct rows, in order."""
        return None

    def teaching_tokens(self) -> TokenTable | None:
        """Its model's, for a student to start from."""
        return None

    def teaching_states(self, texts: list[str]) -> np.ndarray | None:
        """[texts, any]: what its scores are computed from, for a student to learn as well."""
        return None

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return rows

    def scores(self, rows: np.ndarray, context: Context) -> np.ndarray:
        def compute(texts: list[str]) -> list[bytes]:
            return [score.tobytes() for score in self.score_texts(texts)]

        make_saved_layers(self)
        scores = np.empty(len(rows))
        key = self.fingerprint if self.is_costly else None
        for part in slices(len(rows), 50_000):
            texts = self.corpus.texts(rows[part])
            if key:
                scores[part] = np.frombuffer(b"".join(memoised(key, texts, compute, "Scoring")), np.float32)
            else:
                scores[part] = self.score_texts(texts)
        return scores

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        self.corpus.require_text(f"the {self.spec()['type']} prior")

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        return self.corpus.words[rows] == 0, "have no text, and are scored as an empty one"

"""A linear head on a frozen text encoder."""

from collections.abc import Iterable

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from priorlab.core.arrays import allocate, find, slices
from priorlab.core.context import Context
from priorlab.data.collection import SideData
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.encoder import DEFAULT_ENCODER
from priorlab.inference.hardware import Precision, texts_per_window
from priorlab.inference.hidden_states import HiddenStates
from priorlab.inference.truncation import report_truncation
from priorlab.priors.base import look_up
from priorlab.priors.text.base import TextPrior
from priorlab.priors.text.distillation import TokenTable

_CACHED_AT_MOST = 200_000  # documents; past that, a corpus's vectors would fill the cache's disk


class Embedding(TextPrior):
    """`model` is a sentence encoder, a cross-encoder (which reads an empty query) or any other encoder.

    The head reads the first token and the mean token of `layers`. `deviation` sets the regularisation: it is the
    expected standard deviation of the scores, in log-odds.
    """

    centre: Tensor
    gain: Tensor

    def __init__(
        self,
        model: str = DEFAULT_ENCODER,
        revision: str | None = None,
        layers: tuple[int, ...] = (-1, -3),
        prompt: str = "",
        deviation: PositiveFloat = 1.0,
        max_tokens: PositiveInt = 256,
        device: str = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
        batch_tokens: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        checkpoint = Checkpoint(model, revision, trust_remote_code)
        self.encoder = HiddenStates(checkpoint, layers, prompt, max_tokens, device, precision, batch_tokens)
        self.deviation = deviation
        self.weights = nn.Parameter(torch.zeros(0))
        self.register_buffer("centre", torch.zeros(0))
        self.register_buffer("gain", torch.zeros(0))

    def bind(self, evidence: SideData) -> None:
        if getattr(self, "corpus", None) is not evidence.corpus:
            self._rows, self._table = np.zeros(0, int), np.zeros((0, 0), np.float32)  # the vectors of known rows
        super().bind(evidence)

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        super().prepare(rows, context)
        width = self._vectors(rows[:1]).shape[1]
        self.pin(**self.encoder.checkpoint.pins)
        self._rows, self._table = rows, allocate((len(rows), width), np.float32)
        for part in slices(len(rows), 20_000):
            self._table[part] = self._vectors(rows[part])
        sample = torch.tensor(self._table[:: max(1, len(rows) // 20_000)])
        deviations = sample.std(0, correction=0)
        self.centre = sample.mean(0)
        self.gain = 1 / (deviations.clamp(min=1e-6 + 0.01 * float(deviations.median())) * width**0.5)
        self.weights = nn.Parameter(torch.zeros(width))

    def forward(self, *features: Tensor) -> Tensor:
        distinct, place = features[0].unique(return_inverse=True)
        rows = distinct.cpu().numpy()
        slots = find(self._rows, rows)
        vectors = np.empty((len(rows), len(self.weights)), np.float32)
        if (slots >= 0).any():
            vectors[slots >= 0] = self._table[slots[slots >= 0]]
        if (slots < 0).any():
            vectors[slots < 0] = self._vectors(rows[slots < 0])
        weights = self.gain * self.weights
        return look_up(torch.from_numpy(vectors).to(weights.device) @ weights - self.centre @ weights, place)

    def penalty(self) -> Tensor:
        return self.weights.square().sum() / (2 * self.deviation**2)

    @property
    def texts_at_once(self) -> int:
        return texts_per_window(self.encoder.device)

    def read_ahead(self, parts: Iterable[list[str]]) -> Iterable[list[str]]:
        return parts if self._caches_vectors else self.encoder.runner().read_ahead(parts)

    def score_texts(self, texts: list[str]) -> np.ndarray:
        vectors = self.encoder.cached(texts) if self._caches_vectors else self.encoder.runner()(texts).numpy()
        weights = (self.gain * self.weights).detach().cpu().numpy()
        return np.einsum("dk,k->d", vectors - self.centre.cpu().numpy(), weights, dtype=float).astype(np.float32)

    def report_truncation(self) -> None:
        checkpoint = self.encoder.checkpoint
        tokenizer = checkpoint.tokenizer()
        limit = checkpoint.max_tokens(tokenizer, self.encoder.max_tokens)
        report_truncation(self.corpus, "the embedding prior", tokenizer, limit)

    def teaching_tokens(self) -> TokenTable:
        vectors = self.encoder.model.get_input_embeddings().weight
        return TokenTable(self.encoder.tokenizer, vectors)

    def teaching_states(self, texts: list[str]) -> np.ndarray:
        return self.encoder.cached(texts)

    @property
    def _caches_vectors(self) -> bool:
        return hasattr(self, "corpus") and len(self.corpus) <= _CACHED_AT_MOST

    def _vectors(self, rows: np.ndarray) -> np.ndarray:
        return self.encoder.cached(self.corpus.texts(rows))

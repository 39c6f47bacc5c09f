"""A text prior distilled into a small network over words."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch
from pydantic import PositiveInt
from torch import Tensor

from priorlab.core.arrays import slices
from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.inference.batching import by_length
from priorlab.priors.text import distillation
from priorlab.priors.text.base import TextPrior
from priorlab.priors.text.student import teacher_and_sample
from priorlab.priors.text.word_network import MOST_WORDS, Coded, WordNetwork, split_words

_WORDS_PER_BATCH = 4096


class NeuralStudent(TextPrior):
    """It is closer to its teacher than `Student`, and slower. It reads a document's first 200 words.

    It is fitted on the CPU, to `sample` documents. If the teacher has `teaching_tokens`, the student starts from those
    token vectors. If the teacher has `teaching_states`, the student learns those hidden states too.
    """

    spelling: Tensor  # the vocabulary in UTF-8, a word a line
    moments: Tensor  # the mean and the deviation of the teacher's scores

    def __init__(
        self,
        teacher: Any,
        sample: PositiveInt = 50_000,
        epochs: PositiveInt = 8,
        width: PositiveInt = 64,
        layers: PositiveInt = 2,
    ) -> None:
        super().__init__()
        self.teacher_spec, self.sample, self.epochs = teacher, sample, epochs
        self.network = WordNetwork(width, layers).requires_grad_(False)
        self.register_buffer("spelling", torch.zeros(0, dtype=torch.uint8))
        self.register_buffer("moments", torch.zeros(2))
        self.scale = "the teacher's"

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        super().prepare(rows, context)
        teacher, rows = teacher_and_sample(self.teacher_spec, self.evidence, self.sample)
        scores = teacher.scores(rows, Context.single().repeated(len(rows)))
        texts = self.corpus.texts(rows)
        self.distil(texts, scores, teacher.teaching_states(texts), teacher.teaching_tokens())

    def distil(
        self, texts: list[str], scores: np.ndarray, states: np.ndarray | None, table: distillation.TokenTable | None
    ) -> None:
        words = split_words(texts)
        vocabulary = distillation.choose_vocabulary(words, table)
        self.spelling = torch.tensor(np.frombuffer("\n".join(vocabulary).encode(), np.uint8))
        vars(self).pop("vocabulary", None)
        mean, deviation = scores.mean(), scores.std() or 1.0
        self.moments = torch.tensor([mean, deviation], dtype=torch.float32)
        basis = distillation.word_basis(vocabulary, table)
        hints = None if states is None else distillation.hints_from(states)
        standardised = torch.tensor((scores - mean) / deviation, dtype=torch.float32)
        distillation.teach(self.network, Coded.of(words, self.vocabulary), basis, standardised, hints, self.epochs)

    def report_truncation(self) -> None:
        if cut := int((self.corpus.words > MOST_WORDS).sum()):
            notice(
                f"{cut:,} of {len(self.corpus):,} documents are cut at the {MOST_WORDS} words that the student reads"
            )

    @cached_property
    def vocabulary(self) -> pl.Enum:
        return pl.Enum(self.spelling.cpu().numpy().tobytes().decode().split("\n"))

    @torch.inference_mode()
    def score_texts(self, texts: list[str]) -> np.ndarray:
        scores, (mean, deviation) = np.empty(len(texts), np.float32), self.moments
        for part in slices(len(texts), 5_000):
            coded = Coded.of(split_words(texts[part]), self.vocabulary)
            for members in by_length(coded.lengths, _WORDS_PER_BATCH):
                outputs = self.network(coded.padded(members).to(mean.device))
                scores[part][members] = (mean + deviation * outputs[:, 0]).cpu().numpy()
        return scores

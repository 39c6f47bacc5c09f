"""A text prior distilled into one weight for each word and word pair."""

from typing import Annotated, Any

import numba
import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse
from scipy.sparse.linalg import lsqr
from torch import Tensor

from priorlab.core.context import Context
from priorlab.core.errors import SettingError
from priorlab.data.collection import SideData
from priorlab.priors.base import open_prior
from priorlab.priors.text.base import TextPrior

_CHARACTERS = 2_500  # about what a teacher's 512 tokens hold
_OPENING = 6  # tokens that also count by position
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Student(TextPrior):
    """Ridge regression on 2^`bits` hashed features, fitted to the teacher's scores of `sample` documents.

    The teacher is not needed after training.
    """

    is_costly = False
    weights: Tensor

    def __init__(
        self,
        teacher: Any,
        sample: PositiveInt = 50_000,
        bits: Annotated[int, Field(ge=8, le=26)] = 20,
        ridge: PositiveFloat = 1.0,
    ) -> None:
        super().__init__()
        self.teacher_spec, self.sample, self.bits, self.ridge = teacher, sample, bits, ridge
        self.register_buffer("weights", torch.zeros(2**bits + 1))  # the last one is the mean
        self.scale = "the teacher's"

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        super().prepare(rows, context)
        teacher, rows = teacher_and_sample(self.teacher_spec, self.evidence, self.sample)
        self.distil(self.corpus.texts(rows), teacher.scores(rows, Context.single().repeated(len(rows))))

    def distil(self, texts: list[str], targets: np.ndarray) -> None:
        weights = lsqr(self._matrix(texts).astype(float), targets - targets.mean(), damp=self.ridge**0.5)[0]
        self.weights = torch.tensor(np.append(weights, targets.mean()), dtype=torch.float32)

    def score_texts(self, texts: list[str]) -> np.ndarray:
        weights = self.weights.cpu().numpy()
        return self._matrix(texts) @ weights[:-1] + weights[-1]

    def _matrix(self, texts: list[str]) -> sparse.csr_array:
        encoded = [text[:_CHARACTERS].encode(errors="replace") for text in texts]
        ends = np.cumsum([0, *map(len, encoded)])
        parts = _hashed(np.frombuffer(b"".join(encoded), np.uint8), ends, self.bits)
        return sparse.csr_array(parts, (len(texts), 2**self.bits))


def teacher_and_sample(spec: Any, evidence: SideData, size: int) -> tuple[TextPrior, np.ndarray]:
    """The teacher, bound, and the rows that it is to score."""
    teacher = open_prior(spec)
    if not isinstance(teacher, TextPrior) or teacher.is_trainable:
        raise SettingError(("teacher",), "must be a trained text prior, such as {type: saved, path: RUN/priors/NAME}")
    teacher.bind(evidence)
    return teacher, np.sort(np.argsort(evidence.corpus.keys)[:size])  # keys are hashes, so this is a fair sample


@numba.njit(cache=True)
def _shape(byte: int) -> int:
    """1 for a letter (any outside ASCII too), 2 for a capital, 3 for a digit, 0 for the rest."""
    if byte >= 128 or 97 <= byte <= 122:
        return 1
    if 65 <= byte <= 90:
        return 2
    if 48 <= byte <= 57:
        return 3
    return 0


@numba.njit(cache=True)
def _joined(first: np.uint64, second: np.uint64) -> np.uint64:
    mixed = (np.uint64(first) * _MIX + np.uint64(second)) * _MIX
    return mixed ^ (mixed >> np.uint64(29))


@numba.njit(cache=True, nogil=True)
def _hashed(text: np.ndarray, ends: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tokens, token pairs, pairs of shapes, the opening by position, the last token and the length.

    Saved students depend on every detail of this.
    """
    room = 3 * len(text) + (2 * _OPENING + 2) * len(ends)
    values, slots, pointers = (np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(len(ends), np.int64))
    shift, used, one = np.uint64(64 - bits), 0, np.uint64(1)
    whole = np.empty(2 * _OPENING + 2, np.uint64)  # features of the whole text, which length does not dilute
    for document in range(len(ends) - 1):
        place, end, count, last, last_shape = ends[document], ends[document + 1], 0, one, one
        while place < end:
            first = text[place]
            token, shape = np.uint64(7), np.uint64(_shape(first) or first)
            while place < end and _shape(text[place]):
                token = _joined(token, np.uint64(text[place] + (32 if _shape(text[place]) == 2 else 0)))
                place += 1
            if not _shape(first):
                token, place = np.uint64(first), place + 1
            if first > 32:
                for key in (_joined(token, one), _joined(last, token), _joined(last_shape + _MIX, shape)):
                    slots[used] = key >> shift
                    used += 1
                if count < _OPENING:
                    whole[2 * count] = _joined(token, np.uint64(1000 + count))
                    whole[2 * count + 1] = _joined(shape, np.uint64(2000 + count))
                count, last, last_shape = count + 1, token, shape
        values[pointers[document] : used] = 1 / np.sqrt(3 * count + 1)
        filled = 2 * min(count, _OPENING)
        whole[filled] = _joined(last, np.uint64(3000))
        whole[filled + 1] = _joined(np.uint64(4 * np.log1p(count)), np.uint64(4000))
        for key in whole[: filled + 2]:
            slots[used], values[used] = key >> shift, 0.15
            used += 1
        pointers[document + 1] = used
    return values[:used], slots[:used], pointers

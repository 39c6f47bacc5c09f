"""p(d | intent): what was chosen for past queries with these words."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import Stemmer
import torch
from pydantic import PositiveFloat
from scipy import sparse
from torch import Tensor

from priorlab.core.arrays import find
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, SettingError
from priorlab.core.query_terms import query_terms, tf_idf
from priorlab.data.collection import SideData
from priorlab.metrics.judgments import Judgments
from priorlab.priors.base import Prior
from priorlab.priors.served_forms import TermTable

_ROUNDING = 1e-9  # what may be left of a sum when its only part is taken out


@dataclass(frozen=True)
class Memory:
    """The training queries, over the bound corpus. Queries with the same words count as one."""

    numbers: dict[str, int]  # of each intent
    terms: dict[str, int]
    idf: np.ndarray
    gains: sparse.csr_array  # [intents, documents]
    sums: sparse.csr_array  # [terms, documents]


class Intent(Prior):
    """u(d | x) = Σ_t x_t · log(1 + strength · Σ_q x_qt · y_qd).

    x is a query's tf-idf vector and y its grades or weighted clicks, each of length 1. A training query is left out of
    the inner sum when it is scored. `stopwords` are dropped: a list, `english`, or null for none.
    """

    inputs = ("id",)
    uses_intent = reads_labels = True
    asked: Tensor  # the training intents as UTF-8, one a line
    label_intents: Tensor
    label_documents: Tensor  # by key, since rows change with the corpus
    label_gains: Tensor

    def __init__(
        self,
        strength: PositiveFloat = 30,
        stemmer: str | None = "english",
        stopwords: list[str] | Literal["english"] | None = "english",
    ) -> None:
        super().__init__()
        if stemmer and stemmer not in Stemmer.algorithms():
            raise SettingError(("stemmer",), f"the choices are null and {', '.join(Stemmer.algorithms())}")
        self.strength, self.stemmer, self.stopwords = strength, stemmer, stopwords
        self.register_buffer("asked", torch.zeros(0, dtype=torch.uint8))
        self.register_buffer("label_intents", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("label_documents", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("label_gains", torch.zeros(0))

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        vars(self).pop("memory", None)

    def memorise(self, context: Context, labels: Judgments) -> None:
        if context.intents is None or not any(context.intents):
            raise PriorlabError("the intent prior needs the queries' text; give --queries FILE")
        intents, numbers = np.unique(context.intents, return_inverse=True)
        is_chosen = (labels.grades > 0) & (labels.rows >= 0)
        query, gains = labels.query[is_chosen], labels.grades[is_chosen].astype(float)
        lengths = np.sqrt(np.bincount(query, gains**2))
        self.asked = torch.tensor(np.frombuffer("\n".join(intents).encode(), np.uint8))
        self.label_intents = torch.tensor(numbers[query])
        self.label_documents = torch.tensor(self.corpus.label_keys[labels.rows[is_chosen]])
        self.label_gains = torch.tensor(gains / lengths[query], dtype=torch.float32)
        vars(self).pop("memory", None)

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        values = np.zeros(len(rows))
        if context.intents is None:
            return values
        for request in context.stretches():
            documents, scores = self._scores(context.intents[request.start], context.is_training)
            values[request] = np.append(scores, 0)[find(documents, rows[request])]
        return values

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        return ~np.isin(rows, self.memory.gains.indices), "were chosen for no training query, and get 0"

    def score_of_new_document(self, weight: float) -> float:
        return 0.0

    def describe(self, weight: float) -> str:
        return "Favours what was chosen for past queries with these words."

    def served_form(self) -> TermTable | None:
        if type(self).features is not Intent.features or type(self).forward is not Intent.forward:
            return None
        memory = self.memory
        return TermTable(list(memory.terms), self.stemmer, memory.idf, (self.strength * memory.sums).log1p())

    @cached_property
    def memory(self) -> Memory:
        intents = self.asked.cpu().numpy().tobytes().decode().split("\n")
        dropped = set(self._stems(" ".join(self._stopword_list())))
        counted = [Counter(term for term in self._stems(intent) if term not in dropped) for intent in intents]
        frequencies = Counter(term for counts in counted for term in counts)
        terms = {term: number for number, term in enumerate(frequencies)}
        idf = 1 + np.log((1 + len(intents)) / (1 + np.array(list(frequencies.values()), float)))
        vectors = [tf_idf(counts.elements(), terms, idf) for counts in counted]
        starts = np.cumsum([0, *(len(numbers) for numbers, _ in vectors)])
        columns, weights = (np.concatenate(parts) for parts in zip(*vectors, strict=True))
        by_term = sparse.csr_array((weights, columns, starts), (len(intents), len(terms))).T.tocsr()
        gains = self._gains(len(intents))
        return Memory({intent: number for number, intent in enumerate(intents)}, terms, idf, gains, by_term @ gains)

    def _gains(self, count: int) -> sparse.csr_array:
        keys, key_of_row = np.unique(self.corpus.label_keys, return_inverse=True)
        places = find(keys, self.label_documents.cpu().numpy())
        is_here = places >= 0
        cells = self.label_intents.cpu().numpy()[is_here], places[is_here]
        by_key = sparse.csr_array((self.label_gains.cpu().numpy()[is_here].astype(float), cells), (count, len(keys)))
        return by_key[:, key_of_row]

    def _scores(self, intent: str, is_training: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rows that get more than 0, in order, and what they get."""
        memory = self.memory
        terms, weights = tf_idf(self._stems(intent), memory.terms, memory.idf)
        sums = memory.sums[terms]
        if is_training and intent in memory.numbers:
            sums = sums - sparse.csr_array(weights[:, None]) @ memory.gains[[memory.numbers[intent]]]
            sums.data[sums.data < _ROUNDING] = 0
        parts = np.repeat(weights, np.diff(sums.indptr)) * np.log1p(self.strength * sums.data)
        rows, places = np.unique(sums.indices, return_inverse=True)
        return rows, np.bincount(places, parts, len(rows))

    def _stems(self, intent: str) -> list[str]:
        return Stemmer.Stemmer(self.stemmer).stemWords(intent.split()) if self.stemmer else intent.split()

    def _stopword_list(self) -> list[str]:
        if self.stopwords == "english":
            from bm25s.stopwords import STOPWORDS_EN

            return query_terms(" ".join(STOPWORDS_EN))
        return query_terms(" ".join(self.stopwords or []))

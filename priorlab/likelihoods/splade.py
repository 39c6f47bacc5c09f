"""SPLADE, with a sparse index of the whole corpus."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt
from scipy import sparse
from torch import Tensor

from priorlab.core.arrays import slices
from priorlab.core.candidates import Candidates
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.hardware import Precision, texts_per_window
from priorlab.inference.runner import Runner, cached_bytes
from priorlab.inference.sentence_models import Side, sentence_runner
from priorlab.inference.truncation import report_truncation
from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.neural import NeuralLikelihood
from priorlab.likelihoods.postings import Postings, write_postings
from priorlab.storage.cache import cached_folder

DEFAULT_MODEL = "naver/splade-cocondenser-ensembledistil"
_ENTRY = np.dtype([("term", "<i4"), ("weight", "<f4")])


class Splade(NeuralLikelihood):
    """`max_terms` keeps only the heaviest terms of each text."""

    heeds_time = True
    display_name = "SPLADE"

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        revision: str | None = None,
        max_tokens: PositiveInt = 256,
        max_terms: PositiveInt | None = None,
        match_all: bool = False,
        device: str = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
        batch_tokens: PositiveInt | None = None,
    ) -> None:
        self.use(Checkpoint(model, revision, trust_remote_code), device, precision, batch_tokens)
        self.max_tokens, self.max_terms, self.match_all = max_tokens, max_terms, match_all

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        self._postings: Postings | None = None

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import SparseEncoder
        from sentence_transformers.sparse_encoder.modules import SpladePooling
        from transformers import AutoModelForMaskedLM

        checkpoint = self.checkpoint
        # sentence-transformers would give any other model an untrained sparse layer.
        checkpoint.require_kind(checkpoint.has_architecture("ForMaskedLM"), "a masked language model", DEFAULT_MODEL)
        checkpoint.load(AutoModelForMaskedLM)
        limit = checkpoint.max_tokens(checkpoint.tokenizer(), self.max_tokens)
        with checkpoint.loading():
            model = SparseEncoder(checkpoint.name, device=str(self.device), **checkpoint.options)
        pools = any(isinstance(module, SpladePooling) for module in model.modules())
        checkpoint.require_kind(pools, "a model with SPLADE's pooling", DEFAULT_MODEL)
        model.max_seq_length = limit
        return model.to(self.dtype).eval().requires_grad_(False)

    def check(self, queries: Queries) -> None:
        super().check(queries)
        report_truncation(self.corpus, self.checkpoint.name, self.model.tokenizer, self.model.max_seq_length)

    @property
    def fingerprint(self) -> Any:
        return [self._vectors_key, self.match_all]

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        vectors = self._vectors(queries.texts, "query")
        return self._index().search(vectors, queries.context.times, depth, boost, self.match_all)

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        vectors = self._vectors(queries.texts, "query")
        scores = np.zeros(rows.shape)
        query, column = np.nonzero(rows >= 0)
        for part in slices(len(query), 50_000):
            documents = self._vectors(self.corpus.texts(rows[query[part], column[part]]), "document")
            scores[query[part], column[part]] = documents.multiply(vectors[query[part]]).sum(1)
        return scores

    @property
    def _vectors_key(self) -> Any:
        return [self.weights_key, self.max_tokens, self.max_terms]

    def _index(self) -> Postings:
        def write(folder: Path) -> None:
            parts = self.corpus.text_batches(16 * texts_per_window(self.device))
            batches = (self._vectors(texts, "document") for texts in parts)
            write_postings(folder, batches, lambda _, weights: weights)

        if self._postings is None:
            folder = cached_folder("indexes", [self._vectors_key, self.corpus.fingerprint], write)
            self._postings = Postings(folder, self.corpus.visible_from)
        return self._postings

    def _runner(self, side: Side) -> Runner:
        from sentence_transformers.util.tensor import select_max_active_dims

        def finish(vectors: Tensor) -> Tensor:
            return select_max_active_dims(vectors, self.max_terms or self.model.max_active_dims).to_sparse()

        return sentence_runner(self.model, side, None, self.budget, finish)

    def _vectors(self, texts: list[str], side: Side) -> sparse.csr_array:
        key, description = [self._vectors_key, side], f"Encoding each {side}"
        stored = cached_bytes(key, texts, lambda: self._runner(side), description, _as_bytes)
        entries = np.frombuffer(b"".join(stored), _ENTRY)
        pointers = np.cumsum([0, *(len(vector) // _ENTRY.itemsize for vector in stored)])
        shape = (len(texts), self.checkpoint.config.vocab_size)
        return sparse.csr_array((entries["weight"].copy(), entries["term"].copy(), pointers), shape)


def _as_bytes(vectors: Tensor) -> list[bytes]:
    vectors = vectors.coalesce()
    text, terms = vectors.indices().numpy()
    entries = np.rec.fromarrays([terms, vectors.values().numpy()], dtype=_ENTRY)
    return [part.tobytes() for part in np.split(entries, np.searchsorted(text, np.arange(1, len(vectors))))]

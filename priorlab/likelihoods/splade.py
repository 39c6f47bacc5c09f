"""SPLADE, with a sparse index of the whole corpus."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt
from scipy import sparse

from priorlab.core.candidates import Candidates
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.inference.batching import clipped
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.encoder import Side
from priorlab.inference.hardware import Precision
from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.neural import NeuralLikelihood
from priorlab.likelihoods.postings import Postings, write_postings
from priorlab.storage.cache import cached_folder, memoised

DEFAULT_MODEL = "naver/splade-cocondenser-ensembledistil"
_ENTRY = np.dtype([("term", "<i4"), ("weight", "<f4")])


class Splade(NeuralLikelihood):
    """`max_terms` keeps only the heaviest terms of each text."""

    heeds_time = True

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
    ) -> None:
        self.use(Checkpoint(model, revision, trust_remote_code), device, precision)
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

    @property
    def fingerprint(self) -> Any:
        return [self._vectors_key, self.match_all]

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        vectors = self._vectors(queries.texts, "query")
        return self._index().search(vectors, queries.context.times, depth, boost, self.match_all)

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        vectors = self._vectors(queries.texts, "query")
        scores = np.zeros(rows.shape)
        for query, listed in enumerate(rows):
            documents = self._vectors(self.corpus.texts(listed[listed >= 0]), "document")
            scores[query, listed >= 0] = (documents @ vectors[[query]].T).toarray()[:, 0]
        return scores

    @property
    def _vectors_key(self) -> Any:
        return [self.weights_key, self.max_tokens, self.max_terms]

    def _index(self) -> Postings:
        def write(folder: Path) -> None:
            batches = (self._vectors(texts, "document") for texts in self.corpus.text_batches(20_000))
            write_postings(folder, batches, lambda _, weights: weights)

        if self._postings is None:
            folder = cached_folder("indexes", [self._vectors_key, self.corpus.fingerprint], write)
            self._postings = Postings(folder, self.corpus.visible_from)
        return self._postings

    def _vectors(self, texts: list[str], side: Side) -> sparse.csr_array:
        def compute(new: list[str]) -> list[bytes]:
            encode = self.model.encode_query if side == "query" else self.model.encode_document
            vectors = encode(
                [clipped(text, self.max_tokens) for text in new],
                batch_size=8 if self.device.type == "cpu" else 64,
                max_active_dims=self.max_terms,
                save_to_cpu=True,
                show_progress_bar=False,
            ).coalesce()
            text, terms = vectors.indices().numpy()
            weights = vectors.values().float().numpy()
            entries = np.rec.fromarrays([terms, weights], dtype=_ENTRY)
            return [part.tobytes() for part in np.split(entries, np.searchsorted(text, np.arange(1, len(new))))]

        stored = memoised([self._vectors_key, side], texts, compute, f"Encoding each {side}")
        entries = np.frombuffer(b"".join(stored), _ENTRY)
        pointers = np.cumsum([0, *(len(vector) // _ENTRY.itemsize for vector in stored)])
        shape = (len(texts), self.checkpoint.config.vocab_size)
        return sparse.csr_array((entries["weight"].copy(), entries["term"].copy(), pointers), shape)

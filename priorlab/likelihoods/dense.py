"""A dense encoder, searched with FAISS."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from priorlab.core.arrays import slices
from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError, require
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.encoder import AUTO, DEFAULT_ENCODER, SentenceEncoder
from priorlab.inference.hardware import Precision, texts_per_window
from priorlab.inference.truncation import report_truncation
from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.neural import NeuralLikelihood
from priorlab.likelihoods.vector_index import VectorIndex, oldest_first, write_vectors
from priorlab.storage.cache import cached_folder

EXACT = "Flat"


class Dense(NeuralLikelihood):
    """`index` is a FAISS factory string, and `search_parameters` its settings, such as `nprobe=16`.

    An index that FAISS cannot put on a GPU, such as HNSW, is searched on the CPU. With an approximate index, a
    whole-corpus search scores only the nearest documents and those with the highest priors. A prompt of `auto` is the
    model's prompt, or e5's prefix if the model's name or card shows that it needs one.
    """

    heeds_time = True
    display_name = "dense search"

    def __init__(
        self,
        model: str = DEFAULT_ENCODER,
        revision: str | None = None,
        index: str = EXACT,
        search_parameters: str = "",
        query_prompt: str | None = AUTO,
        document_prompt: str | None = AUTO,
        device: str = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
        batch_tokens: PositiveInt | None = None,
    ) -> None:
        self.use(Checkpoint(model, revision, trust_remote_code), device, precision, batch_tokens)
        self.encoder = SentenceEncoder(self.checkpoint, device, precision, query_prompt, document_prompt, batch_tokens)
        self.factory, self.search_parameters = index, search_parameters

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        self._opened: VectorIndex | None = None

    @property
    def model(self) -> Any:
        return self.encoder.model

    def check(self, queries: Queries) -> None:
        faiss = require("faiss", "faiss-cpu")
        super().check(queries)
        self.pin(query_prompt=self.encoder.prompts["query"], document_prompt=self.encoder.prompts["document"])
        try:
            faiss.index_factory(self.model.get_embedding_dimension(), self.factory, faiss.METRIC_INNER_PRODUCT)
        except RuntimeError as error:
            raise PriorlabError(f"'{self.factory}' is not a FAISS index for this model: {error}") from None
        report_truncation(self.corpus, self.checkpoint.name, self.model.tokenizer, self.model.max_seq_length)

    def encoder_settings(self) -> dict[str, Any]:
        not_of_encoder = ("type", "index", "search_parameters", "batch_tokens")
        return {key: value for key, value in self.spec().items() if key not in not_of_encoder}

    @property
    def fingerprint(self) -> Any:
        sides = [self.encoder.fingerprint("query"), self.encoder.fingerprint("document")]
        return [sides, self.factory, self.search_parameters]

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        return self._index().search(self.encoder.cached(queries.texts, "query"), queries.context.times, depth, boost)

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        vectors = self.encoder.cached(queries.texts, "query")
        scores = np.zeros(rows.shape)
        query, column = np.nonzero(rows >= 0)
        for part in slices(len(query), 50_000):
            documents = self.encoder.cached(self.corpus.texts(rows[query[part], column[part]]), "document")
            scores[query[part], column[part]] = np.einsum("dk,dk->d", documents, vectors[query[part]], dtype=float)
        return scores

    def _index(self) -> VectorIndex:
        def write(folder: Path) -> None:
            rows = oldest_first(self.corpus.visible_from)
            texts = (self.corpus.texts(rows[part]) for part in slices(len(rows), 16 * texts_per_window(self.device)))
            write_vectors(folder, (self.encoder.cached(batch, "document") for batch in texts))

        if self._opened is None:
            key = [self.encoder.fingerprint("document"), self.corpus.fingerprint]
            vectors_folder = cached_folder("indexes", key, write)
            index = VectorIndex(vectors_folder, self.corpus.visible_from, self.device)
            if self.factory != EXACT:
                folder = cached_folder(
                    "indexes", [key, self.factory], lambda draft: index.write_approximate(draft / "index", self.factory)
                )
                index.open_approximate(folder / "index", self.search_parameters)
            self._opened = index
        return self._opened

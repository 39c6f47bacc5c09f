"""A correction for a dense retriever's hubs: documents that come up for everything. It needs no labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from priorlab.core.arrays import slices
from priorlab.core.context import Context
from priorlab.core.table import Table
from priorlab.inference.checkpoint import Checkpoint
from priorlab.inference.encoder import DEFAULT_ENCODER, SentenceEncoder
from priorlab.inference.hardware import Precision
from priorlab.priors.base import Prior

_BLOCK = 4096  # documents compared with the pseudo-queries at once
_RETRIEVED, _LISTED = 100, 10


class Retrievability(Prior):
    """Minus the mean of a document's `neighbours` highest similarities to pseudo-queries (Chowdhury et al., 2024).

    The pseudo-queries are `spans` spans of `span_words` words, drawn from the other documents. `model` and its settings
    default to the dense likelihood's. `audit` lists the hubs. The prior does not always help, so measure it.
    """

    inputs = ("text",)
    scale = "similarity"
    vectors: Tensor  # of the pseudo-queries
    sources: Tensor  # the key of the document that each came from

    def __init__(
        self,
        model: str | None = None,
        revision: str | None = None,
        spans: PositiveInt = 4000,
        span_words: PositiveInt = 12,
        neighbours: PositiveInt = 16,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> None:
        super().__init__()
        checkpoint = Checkpoint(model or DEFAULT_ENCODER, revision, trust_remote_code)
        self.encoder = SentenceEncoder(checkpoint, device, precision, query_prompt, document_prompt)
        self.spans, self.span_words, self.neighbours = spans, span_words, neighbours
        self.register_buffer("vectors", torch.zeros(0, 0))
        self.register_buffer("sources", torch.zeros(0, dtype=torch.int64))

    def take_encoder(self, encoder: dict[str, Any]) -> None:
        """Hubs are those of one retriever, so its encoder is taken unless the user named another."""
        given = {key: value for key, value in self.spec().items() if key != "type"}
        if given["model"] or not encoder:
            return
        defaults = Retrievability().spec()
        settings = encoder | {key: value for key, value in given.items() if value != defaults[key]}
        self.encoder = Retrievability(**settings).encoder
        self.pin(**settings)

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        self.corpus.require_text("the retrievability prior")
        drawn, spans = self.corpus.spans(self.spans, self.span_words)
        self.vectors = torch.tensor(self.encoder.cached(spans, "query"))
        self.sources = torch.tensor(self.corpus.keys[drawn])
        self.pin(**self.encoder.checkpoint.pins)

    def describe(self, weight: float) -> str:
        return "Demotes hubs: documents that come up for nearly any query."

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        values = np.zeros(len(rows))
        for part, similarities in self._similarities(rows):
            nearest = similarities.topk(min(self.neighbours, len(self.sources))).values
            values[part] = -nearest.where(nearest.isfinite(), torch.nan).nanmean(1).nan_to_num().numpy()
        return values

    def audit_tables(self) -> list[Table]:
        counts = self._retrievals()
        depth = min(_RETRIEVED, len(counts))
        hubs = [self._entry(row) | {"retrieved by": int(counts[row])} for row in np.argsort(-counts)[:_LISTED]]
        method = f"Of {len(self.sources):,} pseudo-queries, those that have the document in their top {depth}."
        tables = [Table("Hubs", hubs, [f"{method} The mean is {counts.mean():.1f}."])]
        unfound = np.flatnonzero(counts == 0)
        note = f"{len(unfound):,} of {len(counts):,} documents are in the top {depth} of no other's pseudo-query."
        if counts.mean() < 5:
            note += " So few pseudo-queries leave many out by chance; raise `spans`."
        if not len(unfound):
            tables[0].notes.append(note)
        return [*tables, Table("Never retrieved", [self._entry(row) for row in unfound[:_LISTED]], [note])]

    def _retrievals(self) -> np.ndarray:
        """For each document, the pseudo-queries that retrieve it."""
        best = torch.zeros(len(self.sources), 0)
        found = torch.zeros(len(self.sources), 0, dtype=torch.int64)
        for part, similarities in self._similarities(np.arange(len(self.corpus))):
            rows = torch.arange(part.start, part.start + len(similarities)).expand(len(best), -1)
            joined = torch.cat([best, similarities.T], 1)
            best, places = joined.topk(min(_RETRIEVED, joined.shape[1]))
            found = torch.cat([found, rows], 1).gather(1, places)
        return np.bincount(found[best.isfinite()].numpy(), minlength=len(self.corpus))

    def _similarities(self, rows: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
        """[documents, pseudo-queries], a block at a time, with -inf for a document's own."""
        for part in slices(len(rows), _BLOCK):
            documents = torch.tensor(self.encoder.cached(self.corpus.texts(rows[part]), "document"))
            is_own = torch.tensor(self.corpus.keys[rows[part]])[:, None] == self.sources.cpu()
            yield part, (documents @ self.vectors.cpu().T).masked_fill(is_own, -torch.inf)

    def _entry(self, row: int) -> dict[str, object]:
        return {"doc": self.corpus.ids[int(row)], "text": self.corpus.snippet(row)}

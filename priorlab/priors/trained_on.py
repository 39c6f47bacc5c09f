"""The queries that trained a prior, as hashes. It keeps them wherever it goes, so that no figure on them misleads."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from safetensors.numpy import load_file, save_file

from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.metrics.judgments import Judgments
from priorlab.storage.digest import text_keys

_FILE = "trained_on.safetensors"
_DOCUMENTS = 4  # kept for each query


def _no_keys() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class TrainedOn:
    """An id alone proves nothing, since every collection has a query 1. It must come with its text or a document."""

    ids: np.ndarray = field(default_factory=_no_keys)  # of each id with its text, and with some relevant documents
    texts: np.ndarray = field(default_factory=_no_keys)

    @classmethod
    def of(cls, queries: Queries, labels: Judgments, corpus: Corpus) -> "TrainedOn":
        is_relevant = (labels.grades > 0) & (labels.rows >= 0)
        pairs = pl.DataFrame({"query": labels.query[is_relevant], "row": labels.rows[is_relevant]})
        pairs = pairs.sort("query", "row").group_by("query").head(_DOCUMENTS)
        with_documents = _paired(queries.ids.gather(pairs["query"]), corpus.label_keys[pairs["row"].to_numpy()])
        texts = queries.text_keys
        with_texts = _paired(queries.ids, texts)
        return cls(np.union1d(with_texts, with_documents), np.unique(texts[texts != 0]))

    def __or__(self, other: "TrainedOn") -> "TrainedOn":
        return TrainedOn(np.union1d(self.ids, other.ids), np.union1d(self.texts, other.texts))

    def holds(self, queries: Queries, qrels: pl.DataFrame) -> np.ndarray:
        """Which of these very queries trained it. `qrels` is only read for those that text cannot settle."""
        is_held = np.isin(_paired(queries.ids, queries.text_keys), self.ids) & (queries.text_keys != 0)
        unsettled = queries.ids.filter(queries.text_keys == 0) if len(self.texts) else queries.ids
        pairs = qrels.filter(pl.col("query").is_in(unsettled.implode()))
        if len(self.ids) and len(pairs):
            known = pairs["query"].filter(np.isin(_paired(pairs["query"], text_keys(pairs["doc"])), self.ids))
            is_held[queries.positions_of(known)] = True
        return is_held

    def holds_id(self, queries: Queries) -> np.ndarray:
        """Which of those without a text have the id of one that trained it, and so may be that one."""
        return (queries.text_keys == 0) & np.isin(_paired(queries.ids, queries.text_keys), self.ids)

    def write(self, folder: Path) -> None:
        if len(self.ids):
            save_file(vars(self), folder / _FILE)

    @classmethod
    def read(cls, folder: Path) -> "TrainedOn | None":
        return cls(**load_file(folder / _FILE)) if (folder / _FILE).is_file() else None


def _paired(ids: pl.Series, keys: np.ndarray) -> np.ndarray:
    return text_keys(ids) * 31 + keys  # which wraps round

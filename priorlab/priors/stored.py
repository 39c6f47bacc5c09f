"""Scores computed elsewhere: a score store, a QualCache, or a table of ids and scores."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from priorlab.core.arrays import find
from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, some
from priorlab.core.outliers import tamed
from priorlab.data import tables
from priorlab.data.checks import numbers, require_cells, require_unique
from priorlab.data.dates import parse_moment
from priorlab.data.layouts import SCORES
from priorlab.data.source import AbsolutePath, Source
from priorlab.data.trec import require_overlap
from priorlab.priors.base import Prior
from priorlab.storage import qualcache
from priorlab.storage.digest import text_keys
from priorlab.storage.score_store import ScoreStore


def read_scores(path: Path, source: Source | None = None) -> ScoreStore:
    if (path / qualcache.MARKER).is_file():
        return qualcache.read_qualcache(path)
    if not path.is_file():
        return ScoreStore.open(path)
    reader = tables.reader(path, SCORES, source or Source())
    frame = reader.read()
    require_cells(frame, reader.origin, "doc", "score")
    require_unique(frame, reader.origin, ["doc"], "document id '{doc}' is already on line {first}")
    scores = numbers(frame, "score", reader.origin).to_numpy()
    return ScoreStore(frame["doc"], scores, np.zeros(len(frame), np.int64), {"imported": path.name}, "unknown")


class Stored(Prior):
    """The scores are copied in, so a saved run does not need `path`. `missing` is for documents without one.

    `spelling` holds the `columns` and `reading` of a table; a config fills in its own.
    """

    keys: Tensor
    values: Tensor

    def __init__(
        self,
        path: AbsolutePath,
        missing: Literal["mean", "lowest", "error"] | float = "mean",
        spelling: dict | None = None,
    ) -> None:
        super().__init__()
        self.path, self.policy, self.source = path, missing, Source.parse(spelling or {})
        self.scale = "unknown"
        self.register_buffer("keys", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("values", torch.zeros(0, dtype=torch.float64))

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        store = read_scores(self.path, self.source)
        require_overlap(self.corpus.ids, store.ids, "the corpus", str(self.path))
        if (as_of := store.as_of) and (context.times < parse_moment(as_of)).any():
            notice(
                f"{self.path.name} stands at {as_of}, after some queries: it may hold their labels, "
                "and inflate the gain"
            )
        keys = text_keys(store.ids)
        by_key = np.argsort(keys)
        values, wild = tamed(store.scores[by_key].astype(float))
        if wild:
            notice(f"{self.path.name}: {wild:,} scores lie far beyond all the others, and count as the nearest")
        self.keys, self.values = torch.tensor(keys[by_key]), torch.tensor(values)
        place = find(keys[by_key], self.corpus.keys)
        then = store.text_keys[by_key][place]
        if stale := int(((place >= 0) & (then != 0) & (then != self.corpus.text_keys) & (self.corpus.words > 0)).sum()):
            notice(f"{self.path.name}: the text of {stale:,} documents has changed; `priorlab score` updates them")

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        place, values = self._places(rows), self.values.cpu().numpy()
        if (place >= 0).all():
            return values[place]
        if self.policy == "error":
            lacking = some(self.corpus.ids.gather(rows[place < 0]))
            raise PriorlabError(f"{self.path} has no score for {lacking}; set missing to mean, lowest or a number")
        if self.policy == "mean":
            default = values.mean()
        elif self.policy == "lowest":
            default = values.min()
        else:
            default = self.policy
        return np.where(place >= 0, values[place], float(default))

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        value = f"the {self.policy} score" if isinstance(self.policy, str) else self.policy
        return self._places(rows) < 0, f"have no stored score, and get {value}"

    def _places(self, rows: np.ndarray) -> np.ndarray:
        return find(self.keys.cpu().numpy(), self.corpus.keys[rows])

"""Scores computed elsewhere: a score store, a QualCache, or a table of ids and scores."""

from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
import torch
from torch import Tensor

from priorlab.core.arrays import find
from priorlab.core.console import notice
from priorlab.core.context import Context, iso
from priorlab.core.errors import PriorlabError, SettingError, some
from priorlab.core.outliers import clip_outliers
from priorlab.data.collection import SideData
from priorlab.data.ids import respelled_as
from priorlab.data.read import tables
from priorlab.data.read.checks import numbers, require_cells, require_unique
from priorlab.data.read.dates import parse_moment
from priorlab.data.read.layouts import SCORES
from priorlab.data.read.text_files import suffix
from priorlab.data.source import AbsolutePath, Source
from priorlab.data.trec.files import require_overlap
from priorlab.priors.base import Prior
from priorlab.priors.trained_on import TrainedOn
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
    model = {"imported": path.name}
    if suffix(path) == ".parquet":  # priorlab's own export says when its scores stand
        model["as_of"] = pl.read_parquet_metadata(path).get("priorlab.as_of", "")
    return ScoreStore(frame["doc"], scores, np.zeros(len(frame), np.int64), model, "unknown")


class Stored(Prior):
    """The scores are copied in, so a saved run does not need `path`.

    `missing` is what a document without a score gets: mean, lowest, error or a number. `as_of` is when the scores were
    computed, by default the store's date; no earlier query may use them. Set `trained_elsewhere` if a store does not
    record its training queries and you know that they are not this collection's. `spelling` holds the config's
    `columns` and `reading`, and is filled in for you.
    """

    inputs = ("id",)
    keys: Tensor
    values: Tensor

    def __init__(
        self,
        path: AbsolutePath,
        missing: Literal["mean", "lowest", "error"] | float = "mean",
        spelling: dict | None = None,
        as_of: str | None = None,
        trained_elsewhere: bool = False,
    ) -> None:
        super().__init__()
        self.path, self.policy, self.source = path, missing, Source.parse(spelling or {})
        self.as_of, self.trained_elsewhere = as_of, trained_elsewhere
        self.scale = "unknown"
        self.register_buffer("keys", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("values", torch.zeros(0, dtype=torch.float64))

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        if self.is_prepared:
            return
        self._store = store = read_scores(self.path, self.source)
        if store.trained_on is None and not self.trained_elsewhere:
            raise SettingError(
                (),
                f"{self.path} holds offsets, and does not record which queries trained them. Write it again with "
                "`priorlab score`; or, if none of these queries did, set its trained_elsewhere to true",
            )
        self.trained_on = TrainedOn(**store.trained_on or {})
        self.as_of = self.as_of or store.as_of or None
        self.pin(as_of=self.as_of)

    def check_requests(self, context: Context) -> None:
        if self.as_of and (earlier := int((context.times < parse_moment(self.as_of)).sum())):
            raise SettingError(
                (),
                f"{self.path.name} stands at {self.as_of}, after {earlier:,} of the queries, so it may hold their "
                f"labels. Write it again with `priorlab score --as-of {iso(context.times.min())}`; or, if it was as "
                "true then, set its as_of to that",
            )

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        store = vars(self).pop("_store", None) or read_scores(self.path, self.source)
        ids = respelled_as(store.ids, self.corpus.ids, f"the ids of {self.path.name}")
        if (self.corpus.document_rows_of(ids) < 0).all():
            require_overlap(self.corpus.ids, ids, "the corpus", str(self.path))
        values, wild = clip_outliers(store.scores.astype(float))
        if wild:
            notice(f"{self.path.name}: {wild:,} scores lie far beyond all the others, and count as the nearest")
        rows = self.corpus.rows_of(ids)
        has_both_texts = (rows >= 0) & (store.text_keys != 0) & (self.corpus.words[rows] > 0)
        is_stale = has_both_texts & (store.text_keys != self.corpus.text_keys[rows])
        if is_stale.any() and is_stale.sum() == np.count_nonzero(rows >= 0):
            raise PriorlabError(f"{self.path} holds the scores of other texts; `priorlab score` updates them")
        if is_stale.any():
            notice(f"{self.path.name}: the text of {is_stale.sum():,} documents has changed, so they have no score")
        keys, values = text_keys(ids)[~is_stale], values[~is_stale]
        by_key = np.argsort(keys)
        self.keys, self.values = torch.tensor(keys[by_key]), torch.tensor(values[by_key])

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

    def describe(self, weight: float) -> str:
        return f"Favours {'high' if weight > 0 else 'low'} scores in {self.path.name}."

    def _places(self, rows: np.ndarray) -> np.ndarray:
        """A passage without a score of its own has its document's."""
        keys = self.keys.cpu().numpy()
        places = find(keys, self.corpus.keys[rows])
        if self.corpus.passages:
            places = np.where(places >= 0, places, find(keys, self.corpus.document_keys[rows]))
        return places

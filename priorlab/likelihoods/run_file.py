"""Somebody's ranking, from a TREC run file or a table."""

from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import PositiveFloat

from priorlab.core.arrays import find
from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.data.queries import Queries
from priorlab.data.source import AbsolutePath, Source
from priorlab.data.trec import read_run, require_overlap
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import digest, text_keys


def stored_run(lines: pl.DataFrame) -> Path:
    """A file in the cache for a run that so far exists only in memory."""
    lines = lines.with_columns(pl.col("query").cast(pl.String))
    key = digest(text_keys(lines["query"]), text_keys(lines["doc"]), lines["score"].to_numpy())
    return cached_folder("runs", key, lambda draft: lines.write_parquet(draft / "run.parquet")) / "run.parquet"


class RunFile(Likelihood):
    """`multiplier` rescales the scores, which matters to a raw γ alone.

    `spelling` holds `columns` and `reading`; a config fills in its own.
    """

    def __init__(self, path: AbsolutePath, multiplier: PositiveFloat = 1.0, spelling: dict | None = None) -> None:
        self.path, self.multiplier, self.source = path, multiplier, Source.parse(spelling or {})

    @classmethod
    def of(cls, lines: pl.DataFrame, like: Likelihood) -> "RunFile":
        """From lines already read. They are rescaled as `like`'s were, if that is a run file too."""
        run = cls(Path("the run"), like.multiplier if isinstance(like, RunFile) else 1.0)
        run.lines = lines
        return run

    @cached_property
    def lines(self) -> pl.DataFrame:
        return read_run(self.path, self.source)

    def documents(self) -> pl.Series:
        return self.lines["doc"].unique()

    def check(self, queries: Queries) -> None:
        asked = self.lines["query"].unique(maintain_order=True)
        require_overlap(queries.ids, asked, "the queries", f"those of {self.path}")
        if missing := len(queries) - int((queries.positions_of(asked) >= 0).sum()):
            notice(f"{self.path.name} has no line for {missing:,} of {len(queries):,} queries; they score 0")
        query, rows, _ = self._pairs(queries)
        if later := int((self.corpus.visible_from[rows] >= queries.context.times[query]).sum()):
            notice(f"{self.path.name}: {later:,} candidates are not older than their query; they are kept")

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        listed = Candidates.from_pairs(len(queries), *self._pairs(queries))
        return boost.select(listed, depth) if boost else listed.top(depth)

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        query, listed, scores = self._pairs(queries)
        keys = query.astype(np.int64) << 32 | listed
        by_key = np.argsort(keys)
        place = find(keys[by_key], np.arange(len(rows))[:, None] << 32 | rows.clip(0))
        if missing := int(((place < 0) & (rows >= 0)).sum()):
            notice(f"{self.path.name} has no score for {missing:,} candidates; they go last, in their old order")
        step = float(scores.std()) if len(scores) and scores.std() else 1.0
        last = scores.min(initial=0) - step * (1 + np.arange(rows.shape[1]) / rows.shape[1])
        return np.where(place >= 0, np.append(scores[by_key], 0)[place], last)

    def _pairs(self, queries: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lines = self.lines.filter(pl.col("query").cast(pl.String).is_in(queries.ids.implode()))
        scores = lines["score"].to_numpy() * self.multiplier
        return queries.positions_of(lines["query"]), self.corpus.rows_of(lines["doc"]), scores

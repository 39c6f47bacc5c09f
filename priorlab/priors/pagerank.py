"""PageRank as it stood on the dates of a fixed calendar."""

import numpy as np
import polars as pl
from scipy import sparse

from priorlab.core.context import DAY, snapshot_times
from priorlab.priors.events import cached_array
from priorlab.storage.digest import digest

_DAMPING, _STEPS = 0.85, 60


def pagerank(count: int, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Scaled so that a document without in-links has 1, however many documents come later.

    A source outside the corpus (-1) counts as such a document, with that one link.
    """
    inside = source >= 0
    out_degree = np.bincount(source[inside], minlength=count)
    flow = sparse.csr_array((1 / out_degree[source[inside]], (target[inside], source[inside])), (count, count))
    base = 1 + _DAMPING * np.bincount(target[~inside], minlength=count)
    rank = base
    for _ in range(_STEPS):
        rank = base + _DAMPING * (flow @ rank)
    return rank.astype(np.float32)


class PageRankSnapshots:
    def __init__(self, count: int, links: pl.DataFrame, every_days: float) -> None:
        links = links.sort("time", "source", "target")
        self.source, self.target, self.times = (links[name].to_numpy() for name in ("source", "target", "time"))
        self.count, self.every_days = count, every_days
        self._key = digest(count, self.source, self.target)

    def at(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        ranks = np.ones(len(rows), np.float32)
        if not len(self.times):
            return ranks
        known = np.searchsorted(self.times, snapshot_times(times, self.every_days))
        for links in pl.Series(known).unique().to_list():
            if links:
                members = np.flatnonzero(known == links)
                ranks[members] = self._of_first(links)[rows[members]]
        return ranks

    def extremes(self, rows: np.ndarray, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        first, last = snapshot_times(np.array([start, end]), self.every_days)
        known = np.searchsorted(self.times, [first, last])
        # A snapshot in between differs from the one before it only if a link is dated just before it.
        between = snapshot_times(self.times[known[0] : known[1]], self.every_days) + 1.5 * self.every_days * DAY
        lowest = highest = self.at(rows, np.full(len(rows), start))
        for time in np.unique(between):
            ranks = self.at(rows, np.full(len(rows), time))
            lowest, highest = np.minimum(lowest, ranks), np.maximum(highest, ranks)
        return lowest, highest

    def _of_first(self, links: int) -> np.ndarray:
        source, target = self.source[:links], self.target[:links]
        return cached_array("pagerank", [self._key, links], lambda: pagerank(self.count, source, target))

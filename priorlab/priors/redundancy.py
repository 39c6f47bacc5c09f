"""A penalty for near-copies, such as old versions and mirrored pages. It needs no labels."""

from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from priorlab.core.context import Context
from priorlab.core.errors import some
from priorlab.core.table import Table
from priorlab.data.collection import Evidence
from priorlab.priors.base import Extremes, Prior
from priorlab.priors.events import cached_array
from priorlab.priors.near_copies import clusters_of

_LISTED = 20


class Redundancy(Prior):
    """-1 for a document of which the request can see a better copy, and else 0.

    The better of two is the newer; a dated one before an undated one; and then the longer. Copies are documents whose
    word pairs have a Jaccard similarity of `threshold` or more, and the copies of those.
    """

    inputs = ("text", "date")
    scale = "unknown"

    def __init__(self, threshold: Annotated[float, Field(ge=0.4, le=1)] = 0.6) -> None:
        super().__init__()
        self.threshold = threshold

    def bind(self, evidence: Evidence) -> None:
        super().bind(evidence)
        self.uses_time = bool(self.corpus.table["date"].count())
        vars(self).pop("copies", None)
        vars(self).pop("outdone_from", None)

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        self.corpus.require_text("the redundancy prior")

    def features(self, rows: np.ndarray, context: Context) -> np.ndarray:
        return np.where(self.outdone_from[rows] < context.times, -1.0, 0.0)

    def extremes_between(self, rows: np.ndarray, start: float, end: float) -> Extremes:
        return self.features(rows, Context.single(end)), self.features(rows, Context.single(start))

    def describe(self, weight: float) -> str:
        clusters = self.copies["cluster"].n_unique()
        return f"Demotes {len(self.copies) - clusters:,} near-copies, in {clusters:,} clusters."

    def audit_tables(self) -> list[Table]:
        clusters = self.copies.group_by("cluster").agg("row", size=pl.len(), first=pl.first("row"))
        rows = []
        for kept, *others in clusters.sort("size", "first", descending=[True, False])["row"].head(_LISTED).to_list():
            names = {"kept": self.corpus.ids[kept], "demoted": some(self.corpus.ids.gather(others[:4]))}
            rows.append({"copies": 1 + len(others), **names, "text": self.corpus.snippet(kept)})
        return [Table("Clusters of near-copies", rows, [f"{self.describe(1)} These are the largest."])]

    @cached_property
    def copies(self) -> pl.DataFrame:
        """Columns cluster, row and visible_from, of each document that has a copy. The best of a cluster is first."""
        corpus = self.corpus
        key = [corpus.fingerprint, self.threshold]
        clusters = cached_array("near_copies", key, lambda: clusters_of(corpus, self.threshold))
        columns = {"cluster": np.array(clusters), "visible_from": corpus.visible_from, "words": corpus.words}
        table = pl.DataFrame(columns).with_row_index("row").filter(pl.len().over("cluster") > 1)
        return table.sort("cluster", "visible_from", "words", "row", descending=[False, True, True, False])

    @cached_property
    def outdone_from(self) -> np.ndarray:
        """For each document, the time after which a better copy can be seen; +inf if there is none."""
        earliest = self.copies.select(pl.col("visible_from").shift().over("cluster").fill_null(np.inf))
        times = np.full(len(self.corpus), np.inf)
        times[self.copies["row"].to_numpy()] = earliest.to_series().to_numpy()
        return times

"""Several likelihoods as one ranker: a weighted sum, or reciprocal-rank fusion (Cormack et al., 2009)."""

from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat, PositiveInt

from priorlab.core.candidates import Candidates
from priorlab.core.component import build, suggestion
from priorlab.core.errors import SettingError, under_key
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.metrics.judgments import Judgments


class Hybrid(Likelihood):
    """The candidates are the union of the top `depth` of each of `parts`. `weights` are not learned, and default to 1.

    `sum` adds the scores as they are, and `min-max` first scales each list to [0, 1]; in both, a document that a part
    did not list takes that list's lowest score. `rrf` adds 1 / (k + rank), and nothing for such a document.
    """

    display_name = "hybrid search"

    def __init__(
        self,
        parts: Annotated[dict[str, Any], Field(min_length=2)],
        method: Literal["rrf", "sum", "min-max"] = "rrf",
        weights: dict[str, NonNegativeFloat] | None = None,
        k: NonNegativeFloat = 60,
        depth: PositiveInt = 1000,
    ) -> None:
        self.parts = {}
        for name, spec in parts.items():
            with under_key("parts", name):
                self.parts[name] = build(spec, Likelihood)
        for name in weights or {}:
            if name not in parts:
                raise SettingError(("weights",), f"there is no part '{name}'{suggestion(name, parts)}")
        self.weights = dict.fromkeys(parts, 1.0) | (weights or {})
        self.method, self.k, self.depth = method, k, depth
        self.only_known_queries = max(part.only_known_queries for part in self.parts.values())
        self.is_tied_to_data = any(part.is_tied_to_data for part in self.parts.values())
        self.heeds_time = all(part.heeds_time for part in self.parts.values())
        self.pin(parts=self.parts)

    def bind(self, collection: Collection) -> None:
        super().bind(collection)
        for part in self.parts.values():
            part.bind(collection)

    def check(self, queries: Queries) -> None:
        for part in self.parts.values():
            part.check(queries)

    def orient(self, queries: Queries, judgments: Judgments) -> None:
        for part in self.parts.values():
            part.orient(queries, judgments)

    @property
    def fingerprint(self) -> Any:
        parts = {name: part.fingerprint for name, part in self.parts.items()}
        if None in parts.values():
            return None
        return ["hybrid", parts, self.method, self.weights, self.k, self.depth]

    def documents(self) -> pl.Series:
        return pl.concat([part.documents() for part in self.parts.values()]).unique().sort()

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        floors = np.zeros(len(queries))
        keys, heights = [], []
        for name, part in self.parts.items():
            listed = part.retrieve(queries, self.depth)
            values, floor = self._values(listed)
            query, column = np.nonzero(listed.valid)
            keys.append(query << 32 | listed.rows[query, column])
            heights.append(self.weights[name] * (values[query, column] - floor[query]))
            floors += self.weights[name] * floor
        pairs, pair = np.unique(np.concatenate(keys), return_inverse=True)
        query, rows = pairs >> 32, pairs & 0xFFFFFFFF
        scores = floors[query] + np.bincount(pair, np.concatenate(heights))
        union = Candidates.from_pairs(len(queries), query, rows, scores)
        return boost.select(union, depth) if boost else union.top(depth)

    def _values(self, listed: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """What a part gives each of its [queries, depth] candidates, and what it gives any other in each query."""
        zeros = np.zeros(len(listed))
        if self.method == "rrf":
            ranks = np.arange(1, listed.depth + 1)
            return np.broadcast_to(1 / (self.k + ranks), listed.rows.shape), zeros
        lowest = np.where(listed.valid[:, 0], listed.scores.min(1, where=listed.valid, initial=np.inf), 0)
        if self.method == "sum":
            return listed.scores, lowest
        heights = listed.scores - lowest[:, None]
        spans = heights[:, :1]
        return np.divide(heights, spans, out=np.ones(heights.shape), where=spans > 0), zeros

"""Synthetic click logs, whose true examination and attraction are known."""

from dataclasses import dataclass

import numpy as np
import polars as pl

SHOWN = 8


@dataclass(frozen=True)
class World:
    listed: np.ndarray  # [queries, SHOWN] documents
    scores: np.ndarray
    attraction: np.ndarray  # the chance of a click, once looked at
    examination: np.ndarray

    @classmethod
    def of(cls, seed, queries=400, documents=150, quality=1.0, relevance=1.0, power=1.0):
        random = np.random.default_rng(seed)
        listed = np.array([random.choice(documents, SHOWN, replace=False) for _ in range(queries)])
        scores = random.normal(size=listed.shape)
        logits = relevance * scores + quality * random.normal(size=documents)[listed] - 1
        return cls(listed, scores, 1 / (1 + np.exp(-logits)), np.arange(1, SHOWN + 1) ** -power)

    @property
    def run(self):
        query = np.repeat(np.arange(len(self.listed)), SHOWN)
        return pl.DataFrame({"qid": _named("q", query), "doc": _named("d", self.listed), "score": self.scores.ravel()})

    def log(self, seed=0, searches=8, noise=1.0):
        random, parts = np.random.default_rng(seed), []
        query = np.repeat(np.arange(len(self.listed)), SHOWN)
        for number in range(searches):
            order = np.argsort(-self.scores - noise * random.normal(size=self.scores.shape))
            clicked = random.random(order.shape) < np.take_along_axis(self.attraction, order, 1) * self.examination
            columns = {
                "search": _named(f"s{number}-", query),
                "query_id": _named("q", query),
                "doc": _named("d", np.take_along_axis(self.listed, order, 1)),
                "position": np.tile(np.arange(1, SHOWN + 1), len(order)),
                "clicked": clicked.ravel().astype(int),
            }
            parts.append(pl.DataFrame(columns))
        return pl.concat(parts)

    def expected_clicks(self, scores):
        """Of each query, when it is ranked by these scores."""
        return np.take_along_axis(self.attraction, np.argsort(-scores), 1) @ self.examination


def _named(prefix, numbers):
    return np.char.add(prefix, numbers.ravel().astype(str))

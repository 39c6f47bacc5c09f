"""A synthetic collection of timed queries on which no prior can help."""

from dataclasses import dataclass

import numpy as np
import polars as pl

import priorlab

DAY, START = 86_400, 1_600_000_123


@dataclass(frozen=True)
class Timed:
    corpus: pl.DataFrame
    queries: pl.DataFrame
    qrels: pl.DataFrame
    lines: pl.DataFrame

    @classmethod
    def draw(cls, later=0, queries=300, documents=900, depth=20):
        """`later` of each query's candidates are from after it, and are never relevant."""
        random = np.random.default_rng(0)
        ids, qids = (np.char.add(letter, np.arange(n).astype(str)) for letter, n in (("d", documents), ("q", queries)))
        dates = START + DAY * np.arange(documents) + random.integers(DAY, size=documents)
        today = np.linspace(documents // 3, 2 * documents // 3, queries).astype(int)
        older = [random.choice(day - 1, depth - later, replace=False) for day in today]
        newer = [day + 1 + random.choice(documents - day - 1, later, replace=False) for day in today]
        rows = np.hstack([older, newer]).astype(int)
        scores = 1.5 * random.normal(size=rows.shape)
        best = (scores + random.gumbel(size=rows.shape))[:, : depth - later].argmax(1)
        splits = np.array(["train", "train", "dev", "test"])[np.arange(queries) % 4]
        return cls(
            pl.DataFrame({"id": ids, "date": dates, "stars": random.normal(size=documents)}),
            pl.DataFrame({"id": qids, "text": np.char.add("about ", qids), "time": dates[today]}),
            pl.DataFrame({"qid": qids, "doc": ids[rows[np.arange(queries), best]], "grade": 1, "split": splits}),
            pl.DataFrame({"qid": qids.repeat(depth), "doc": ids[rows.ravel()], "score": scores.ravel()}),
        )

    def collection(self, **changes):
        return priorlab.collection_from_frames(
            **{"corpus": self.corpus, "queries": self.queries, "qrels": self.qrels} | changes
        )


class Clairvoyant(priorlab.Prior):
    """Counts every interaction, whenever it happened."""

    uses_time = True

    def features(self, rows, context):
        return np.bincount(self.evidence.interactions["doc"], minlength=len(self.corpus))[rows].astype(float)

"""A trained posterior as a PyTerrier transformer. Importing this needs the `pyterrier` extra."""

from typing import Any

import polars as pl

from priorlab.core.errors import require
from priorlab.runs.pyterrier import RESULT_COLUMNS
from priorlab.runs.run import Run

pt: Any = require("pyterrier", "pyterrier")


class PosteriorTransformer(pt.Transformer):
    """Results in, results out. Columns `time` and `user` are a query's context; by default it is the collection's."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def transform(self, results: Any) -> Any:
        pt.validate.columns(results, includes=RESULT_COLUMNS)
        if results.empty:
            return results.assign(rank=results.get("rank", 0))
        given = [name for name in ("query", "time", "user") if name in results]
        asked = results.drop_duplicates("qid")[["qid", *given]].astype({"qid": str})
        known = self.run.collection.queries.table.select("id", query="text", time=pl.from_epoch("time"), user="user")
        asked = asked.merge(known.drop(given).rename({"id": "qid"}).to_pandas(), "left", "qid")
        ranked = self.run.rerank(results[RESULT_COLUMNS], asked).select(
            qid="query", docno="doc", score="score", rank=pl.col("rank") - 1
        )
        others = results.drop(columns=["score", "rank"], errors="ignore").astype({"qid": str, "docno": str})
        return ranked.to_pandas().merge(others, "left", ["qid", "docno"])

    def __repr__(self) -> str:
        return f"Posterior({self.run.folder.name})"

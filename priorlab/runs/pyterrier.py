"""A trained posterior as a PyTerrier transformer, and any transformer as a likelihood."""

from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.errors import PriorlabError, require
from priorlab.data.collection import Collection
from priorlab.data.load import load_collection
from priorlab.data.trec import read_run_file
from priorlab.likelihoods.run_file import RunFile, cached_run_file
from priorlab.runs.run import Run

pt: Any = require("pyterrier", "pyterrier")
_RESULT = ["qid", "docno", "score"]


class PosteriorTransformer(pt.Transformer):
    """Results in, results out. Columns `time` and `user` are a query's context; by default it is the collection's."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def transform(self, results: Any) -> Any:
        pt.validate.columns(results, includes=_RESULT)
        if results.empty:
            return results.assign(rank=results.get("rank", 0))
        given = [name for name in ("query", "time", "user") if name in results]
        asked = results.drop_duplicates("qid")[["qid", *given]].astype({"qid": str})
        known = self.run.collection.queries.table.select("id", query="text", time=pl.from_epoch("time"), user="user")
        asked = asked.merge(known.drop(given).rename({"id": "qid"}).to_pandas(), "left", "qid")
        ranked = self.run.rerank(results[_RESULT], asked).select(
            qid="query", docno="doc", score="score", rank=pl.col("rank") - 1
        )
        others = results.drop(columns=["score", "rank"], errors="ignore").astype({"qid": str, "docno": str})
        return ranked.to_pandas().merge(others, "left", ["qid", "docno"])

    def __repr__(self) -> str:
        return f"Posterior({self.run.folder.name})"


def as_transformer(run: Run | str | Path) -> PosteriorTransformer:
    return PosteriorTransformer(run if isinstance(run, Run) else Run.load(run))


def as_likelihood(transformer: Any, data: Any) -> RunFile:
    """Runs the transformer once, on the judged queries of `data`: a Collection or a source."""
    collection = data if isinstance(data, Collection) else load_collection(data)
    queries = collection.queries.with_ids(collection.qrels["query"]) if len(collection.qrels) else collection.queries
    queries.require_text("a transformer")
    results = transformer(pl.DataFrame({"qid": queries.ids, "query": queries.texts}).to_pandas())
    if not set(_RESULT) <= set(results.columns):
        raise PriorlabError(f"the transformer must give the columns {_RESULT}, not {list(results.columns)}")
    return RunFile(cached_run_file(read_run_file(results[_RESULT])))

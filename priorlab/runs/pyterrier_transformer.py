"""A trained posterior as a PyTerrier transformer. Importing this needs the `pyterrier` extra."""

from typing import Any

import numpy as np
import polars as pl

from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, require
from priorlab.data.ingest.load import collection_from_frames
from priorlab.data.trec.files import RESULT_COLUMNS
from priorlab.priors.base import Prior, may_learn
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.state import copy_of
from priorlab.priors.text.base import TextPrior
from priorlab.runs.run import Run

pt: Any = require("pyterrier", "pyterrier")
_OF_A_RESULT = ["qid", "query", "query_0", "docid", "score", "rank", "time", "user", "features"]


class PosteriorTransformer(pt.Transformer):
    """Results in, results out. Columns `time` and `user` are a query's context; by default it is the collection's.

    With a column `text`, a document that the run lacks, or has with other text, is read from the results.
    """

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
        ranked = (
            self._with_documents(results)
            .rerank(results[RESULT_COLUMNS], asked)
            .select(qid="query", docno="doc", score="score", rank=pl.col("rank") - 1)
        )
        others = results.drop(columns=["score", "rank"], errors="ignore").astype({"qid": str, "docno": str})
        return ranked.to_pandas().merge(others, "left", ["qid", "docno"])

    def _with_documents(self, results: Any) -> Run:
        if "text" not in results:
            return self.run
        documents, corpus = _documents(results), self.run.collection.corpus
        rows = corpus.rows_of(pl.Series(documents["docno"].tolist(), dtype=pl.String))
        stored = [" ".join(text.split()) for text in corpus.texts(rows.clip(0))]
        is_same = [" ".join(str(text).split()) in known for text, known in zip(documents["text"], stored, strict=True)]
        changed = documents[(rows < 0) | ~np.array(is_same)]
        if changed.empty:
            return self.run
        run = Run.load(self.run.folder, add=collection_from_frames(changed), trust_code=True)
        for adjustment in self.run.adjustments:
            run = run.changed(adjustment)
        return run

    def __repr__(self) -> str:
        return f"Posterior({self.run.folder.name})"


class PriorTransformer(pt.Transformer):
    """Adds `gamma` times one prior to each score, as the paper does."""

    def __init__(self, prior: Prior, gamma: float) -> None:
        if may_learn(prior) and not prior.is_prepared:
            raise PriorlabError("this prior has not been trained; take it from a run, or from load_prior")
        # Each call binds it to other documents, which must not reach the run that it came from.
        self.prior, self.gamma = copy_of(prior), gamma

    def transform(self, results: Any) -> Any:
        pt.validate.columns(results, includes=[*RESULT_COLUMNS, *["text"] * isinstance(self.prior, TextPrior)])
        if results.empty:
            return results.assign(rank=results.get("rank", 0))
        evidence = collection_from_frames(_documents(results)).evidence
        rows = evidence.corpus.rows_of(pl.Series(results["docno"].astype(str).tolist()))
        priors = PriorSet.bound({"prior": self.prior}, evidence)
        lacks, policy = self.prior.missing(rows)
        if lacks.all():
            raise PriorlabError(f"the results have no column that this prior reads: all their documents {policy}")
        scores = results["score"] + self.gamma * priors.corpus_scores("prior", Context.single())[rows]
        return pt.model.add_ranks(results.assign(score=scores)).sort_values(["qid", "rank"], ignore_index=True)


def _documents(results: Any) -> Any:
    return results.drop(columns=_OF_A_RESULT, errors="ignore").drop_duplicates("docno").astype({"docno": str})

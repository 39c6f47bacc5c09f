"""A trained posterior as a PyTerrier transformer, and any transformer as a likelihood."""

from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import load_collection
from priorlab.data.trec.files import read_run_file
from priorlab.likelihoods.run_file import RunFile, cached_run_file
from priorlab.runs.run import Run, opened

RESULT_COLUMNS = ["qid", "docno", "score"]


def as_transformer(run: Run | str | Path) -> Any:
    """A PyTerrier transformer that re-ranks results by the run's posterior."""
    from priorlab.runs.pyterrier_transformer import PosteriorTransformer

    return PosteriorTransformer(opened(run))


def as_likelihood(transformer: Any, data: Any) -> RunFile:
    """Runs the transformer once, on the judged queries of `data`: a Collection or a source."""
    collection = data if isinstance(data, Collection) else load_collection(data)
    queries = collection.queries.with_ids(collection.qrels["query"]) if len(collection.qrels) else collection.queries
    queries.require_text("a transformer")
    results = transformer(pl.DataFrame({"qid": queries.ids, "query": queries.texts}).to_pandas())
    if not set(RESULT_COLUMNS) <= set(results.columns):
        raise PriorlabError(f"the transformer must give the columns {RESULT_COLUMNS}, not {list(results.columns)}")
    return RunFile(cached_run_file(read_run_file(results[RESULT_COLUMNS])))

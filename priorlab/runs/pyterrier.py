"""A trained posterior as a PyTerrier transformer, and any transformer as a likelihood."""

from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.ingest.load import load_collection
from priorlab.data.trec.files import RESULT_COLUMNS, read_run_file
from priorlab.likelihoods.run_file import RunFile, cached_run_file
from priorlab.priors.base import Prior, load_prior
from priorlab.runs.run import Run, opened
from priorlab.storage.manifest import has_manifest


def as_transformer(run: Run | Prior | str | Path, gamma: float | None = None) -> Any:
    """A PyTerrier transformer that re-ranks results: by a run's posterior, or by `score + gamma · prior`.

    `run` may be a single prior or its folder. That prior reads the results' columns, and `gamma` defaults to 1.
    """
    from priorlab.runs.pyterrier_transformer import PosteriorTransformer, PriorTransformer

    if not isinstance(run, Run | Prior) and has_manifest(Path(run), "prior"):
        run = load_prior(run)
    if isinstance(run, Prior):
        return PriorTransformer(run, 1.0 if gamma is None else gamma)
    if gamma is not None:
        raise PriorlabError("a run has its own weights; gamma is for a lone prior")
    return PosteriorTransformer(opened(run))


def as_likelihood(transformer: Any, data: Any) -> RunFile:
    """Use a PyTerrier transformer as the ranker. It runs once, on the judged queries of `data`.

    `data` is a Collection or a source.
    """
    collection = data if isinstance(data, Collection) else load_collection(data)
    queries = collection.queries.with_ids(collection.qrels["query"]) if len(collection.qrels) else collection.queries
    queries.require_text("a transformer")
    results = transformer(pl.DataFrame({"qid": queries.ids, "query": queries.texts}).to_pandas())
    if not set(RESULT_COLUMNS) <= set(results.columns):
        raise PriorlabError(f"the transformer must give the columns {RESULT_COLUMNS}, not {list(results.columns)}")
    return RunFile(cached_run_file(read_run_file(results.filter([*RESULT_COLUMNS, "rank"]), with_ranks=True)))

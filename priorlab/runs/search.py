"""Answering a query, or recommending without one."""

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.corpus import Corpus
from priorlab.data.trec.files import ranking_frame
from priorlab.likelihoods.base import Flat
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.rerank import EARLIER
from priorlab.posterior.stage import LIKELIHOOD, Request


def recommender(pipeline: Pipeline, collection: Collection) -> Pipeline:
    """The stages that need no query, over a likelihood that scores every document alike."""
    pipeline.require_sum("a ranking without a query")
    flat = Flat()
    flat.bind(collection)
    kept = {
        name: stage
        for name, stage in pipeline.stages.items()
        if name not in pipeline.later or name in pipeline.additive
    }
    return Pipeline(
        flat, kept | {pipeline.retrieve_name: pipeline.retrieve.copy_with(whole_corpus=True, exclude_self=False)}
    )


def searched(pipeline: Pipeline, request: Request, k: int) -> Candidates:
    if pipeline.likelihood.only_known_queries:
        raise PriorlabError(pipeline.likelihood.only_known_queries)
    if not len(request.queries):
        return Candidates.empty(0, 1)
    ranking = pipeline.rank(request, k)
    is_unanswered = ~ranking.valid[:, 0] & (request.queries.text_keys != 0)
    if is_unanswered.any():
        pipeline.likelihood.check(request.queries[np.flatnonzero(is_unanswered)])  # which names the cause
    return ranking


def hits(ranking: Candidates, corpus: Corpus, explain: bool, text: bool) -> pl.DataFrame:
    frame = ranking_frame(pl.Series(np.arange(len(ranking))), corpus.ids, ranking)
    columns = {name: values for name, values in ranking.extras.items() if name != EARLIER}
    if explain:
        columns |= ranking.terms or {LIKELIHOOD: ranking.scores}
    frame = frame.with_columns(pl.Series(name, values[ranking.valid]) for name, values in columns.items())
    if text:
        frame = frame.with_columns(text=pl.Series(corpus.texts(ranking.rows[ranking.valid]), dtype=pl.String))
    return frame

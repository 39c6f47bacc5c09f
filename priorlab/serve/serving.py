"""Ranking new queries with a trained model."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.build.model import Model
from priorlab.core.arrays import spread
from priorlab.core.candidates import Candidates
from priorlab.core.component import suggestion
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.corpus import Corpus
from priorlab.data.ingest import read_queries
from priorlab.data.layouts import QUERIES
from priorlab.data.load import open_source
from priorlab.data.queries import Queries
from priorlab.data.source import Source
from priorlab.data.tables import reader
from priorlab.data.trec import ranking_frame, read_run_file, require_overlap
from priorlab.evaluate.evaluation import count_missing
from priorlab.likelihoods.base import Flat
from priorlab.likelihoods.judged import Judged
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.fuse import EARLIER
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import LIKELIHOOD, Request

_SAME_SCALE = 2.0  # a run whose spread differs from the training ranker's by more is probably another ranker's
_ENOUGH_QUERIES = 10


def open_data(data: Any, like: Source) -> Collection:
    """A Collection as it is, or a source read with a run's own column names and spellings."""
    if isinstance(data, Collection):
        return data
    return open_source(Source.parse({"data": data, **like.read_as}))


def updated(kept: Collection, newer: Collection) -> Collection:
    """Links or interactions that the newer data lacks altogether are taken from the run, not counted as 0.

    So are queries.
    """
    tables = {}
    for name in ("link_table", "interaction_table"):
        if len(getattr(kept.evidence, name)) and not len(getattr(newer.evidence, name)):
            notice(f"the new data has no {name.removesuffix('_table')}s, so the run's own are used")
            tables[name] = getattr(kept.evidence, name)
    queries = newer.queries if len(newer.queries) else kept.queries
    return replace(newer, queries=queries, evidence=replace(newer.evidence, **tables))


def adjust(pipeline: Pipeline, weights: Mapping[str, float], whole_corpus: bool | None, as_of: Any) -> Pipeline:
    changes = {"whole_corpus": whole_corpus, "as_of": as_of if as_of is None else str(as_of)}
    stages = pipeline.stages | {
        pipeline.retrieve_name: pipeline.retrieve.copy_with(**{k: v for k, v in changes.items() if v is not None})
    }
    name, fuse = next(iter(pipeline.fusions.items()), ("", None))
    known = fuse.composer.names if fuse else []
    for prior, weight in weights.items():
        if prior not in known or not np.isfinite(weight):
            raise PriorlabError(f"cannot set '{prior}' to {weight}{suggestion(prior, known)}")
    if fuse:
        composer, stages[name] = fuse.composer, copy.copy(fuse)
        composer.set_weights(weights)
        stages[name].fitted = fuse.fitted | composer.state()
    return Pipeline(pipeline.likelihood, stages)


def recommender(pipeline: Pipeline, collection: Collection) -> Pipeline:
    """The stages that need no query, over a likelihood that scores every document alike."""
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
    if isinstance(pipeline.likelihood, RunFile):
        raise PriorlabError(
            "this run's likelihood is a run file, which cannot answer new queries; use `priorlab rerank`"
        )
    if isinstance(pipeline.likelihood, Judged):
        raise PriorlabError(
            "this run's candidates come from judgments; to search, run: priorlab train --from RUN --likelihood bm25"
        )
    return pipeline.rank(request, k) if len(request.queries) else Candidates.empty(0, 1)


def hits(ranking: Candidates, corpus: Corpus, explain: bool, text: bool) -> pl.DataFrame:
    frame = ranking_frame(pl.Series(np.arange(len(ranking))), corpus.ids, ranking)
    noted = {name: values for name, values in ranking.extras.items() if name != EARLIER}
    columns = noted | (dict(ranking.terms or {LIKELIHOOD: ranking.scores}) if explain else {})
    frame = frame.with_columns(pl.Series(name, values[ranking.valid]) for name, values in columns.items())
    return (
        frame.with_columns(text=pl.Series(corpus.texts(ranking.rows[ranking.valid]), dtype=pl.String))
        if text
        else frame
    )


def rerank(
    folder: Path, model: Model, collection: Collection, settings: Source, run: Any, queries: Any
) -> pl.DataFrame:
    lines = read_run_file(run, settings)
    known = collection.queries if queries is None else Queries(read_queries(reader(queries, QUERIES, settings)))
    asked = known.with_ids(lines["query"])
    if queries is not None:
        require_overlap(known.ids, asked.ids, "the queries", "those of the run")
    needs_context = collection.queries.table.select(pl.col("time", "user").count()).sum_horizontal().item()
    if needs_context and (unknown := int((known.positions_of(asked.ids) < 0).sum())):
        notice(f"{unknown:,} queries have no known time or user, so priors stand at the latest date; see --queries")
    likelihood, widened = RunFile.of(lines, model.posterior.likelihood), collection.including(lines["doc"])
    posterior, is_idle = model.posterior, model.is_idle
    if widened is not collection:  # rows have moved, so the parts are bound afresh
        model = Model.load(folder, folder.resolve(), likelihood, widened)
        posterior = Pipeline.restore(likelihood, posterior.state())
        posterior.bind(widened)
    likelihood.bind(widened)
    likelihood.check(asked)
    depth = int(lines["query"].value_counts()["count"].to_numpy().max())
    pipeline = Pipeline(
        likelihood,
        posterior.stages | {posterior.retrieve_name: posterior.retrieve.copy_with(depth=depth, whole_corpus=False)},
    )
    if pipeline.rerankers:
        asked.require_text("re-ranking")
    retrieved = likelihood.retrieve(asked, posterior.retrieve.depth)
    _compare_scales(pipeline, retrieved)
    count_missing(model, retrieved, "the run file")
    if is_idle:
        notice("every λ is 0, so the priors change no ranking")
    return ranking_frame(asked.ids, widened.corpus.ids, pipeline.rank(Request(asked, model.priors)))


def _compare_scales(pipeline: Pipeline, retrieved: Candidates) -> None:
    for name, fuse in pipeline.fusions.items():
        if name in pipeline.additive and retrieved.depth > 1 and len(retrieved) >= _ENOUGH_QUERIES:
            ratio = spread(retrieved.scores, retrieved.valid) / fuse.fitted["incoming_spread"]
            if not 1 / _SAME_SCALE < ratio < _SAME_SCALE:
                notice(
                    f"this run's scores spread {ratio:.3g} times as far as those that λ was fitted to. If it is "
                    "another ranker's, fit λ again: priorlab train --from RUN --likelihood RUN_FILE --out NEW"
                )
            return

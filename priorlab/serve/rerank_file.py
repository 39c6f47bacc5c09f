"""Applying a posterior to a new run file from the same ranker."""

from pathlib import Path
from typing import Any

import polars as pl

from priorlab.build.model import Model
from priorlab.core.arrays import spread
from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.data.collection import Collection
from priorlab.data.ingest import read_queries
from priorlab.data.layouts import QUERIES
from priorlab.data.queries import Queries
from priorlab.data.source import Source
from priorlab.data.tables import reader
from priorlab.data.trec import is_negated, ranking_frame, read_run_file, require_overlap, scores_rise_with_rank
from priorlab.evaluate.evaluation import count_missing
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request

_SAME_SCALE = 2.0  # a run file whose spread differs from the training ranker's by more is probably another ranker's
_ENOUGH_QUERIES = 10


def rerank(
    folder: Path, model: Model, collection: Collection, source: Source, run_file: Any, queries: Any
) -> pl.DataFrame:
    lines = read_run_file(run_file, source)
    known = known_queries(collection, source, queries)
    lines = lines.with_columns(known.ids_for(lines["query"]))
    asked = _queries_of(lines, collection, known, are_given=queries is not None)
    likelihood = RunFile.of(lines, model.posterior.likelihood, is_negated(run_file, source))
    if not likelihood.lower_is_better and scores_rise_with_rank(run_file, source):
        notice("this run file's scores rise with its rank column, but those that λ was fitted to fall; negate them")
    if fitted := int(model.was_fitted_on(asked, collection.qrels).sum()):
        notice(f"{fitted:,} of the {len(asked):,} queries were used in fitting, so any figure on them is optimistic")
    if model.is_idle:
        notice("every λ is 0, so the priors change no ranking")

    widened, posterior = collection.including(lines["doc"]), model.posterior
    if widened is not collection:  # rows have moved, so the parts are bound afresh
        model = Model.load(folder, folder.resolve(), likelihood, widened)
        posterior = Pipeline.restore(likelihood, posterior.state())
        posterior.bind(widened)
    likelihood.bind(widened)
    likelihood.check(asked)

    depth = int(lines["query"].value_counts()["count"].to_numpy().max())
    every_line = posterior.retrieve.copy_with(depth=depth, whole_corpus=False)
    pipeline = Pipeline(likelihood, posterior.stages | {posterior.retrieve_name: every_line})
    if pipeline.rerankers:
        asked.require_text("re-ranking")
    retrieved = likelihood.retrieve(asked, posterior.retrieve.depth)
    _compare_scales(pipeline, retrieved)
    count_missing(model, retrieved, "the run file")
    return ranking_frame(asked.ids, widened.corpus.ids, pipeline.rank(Request(asked, model.priors)))


def known_queries(collection: Collection, source: Source, queries: Any) -> Queries:
    """From a file or DataFrame; by default, the collection's."""
    return collection.queries if queries is None else Queries(read_queries(reader(queries, QUERIES, source)))


def _queries_of(lines: pl.DataFrame, collection: Collection, known: Queries, are_given: bool) -> Queries:
    asked = known.with_ids(lines["query"])
    if are_given:
        require_overlap(known.ids, asked.ids, "the queries", "those of the run file")
    needs_context = collection.queries.table.select(pl.col("time", "user").count()).sum_horizontal().item()
    if needs_context and (unknown := int((known.positions_of(asked.ids) < 0).sum())):
        notice(f"{unknown:,} queries have no known time or user, so priors stand at the latest date; see --queries")
    return asked


def _compare_scales(pipeline: Pipeline, retrieved: Candidates) -> None:
    fuse = next((stage for stage in pipeline.additive.values() if isinstance(stage, Fuse)), None)
    if fuse is None or not fuse.fitted.incoming_spread or retrieved.depth < 2 or len(retrieved) < _ENOUGH_QUERIES:
        return
    curve = fuse.composer.curve
    if curve.inliers:  # this file's own, since the old ones would hide another scale
        curve = curve.with_inliers_of(retrieved.scores[retrieved.valid])
    ratio = spread(curve.for_fitting(retrieved.scores), retrieved.valid) / fuse.fitted.incoming_spread
    if not 1 / _SAME_SCALE < ratio < _SAME_SCALE:
        notice(
            f"this run file's scores spread {ratio:.3g} times as far as those that λ was fitted to. If it is "
            "another ranker's, fit λ again: priorlab train --from RUN --likelihood RUN_FILE --out NEW"
        )

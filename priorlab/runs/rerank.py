"""Applying a posterior to a new run file from the same ranker."""

from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some
from priorlab.data.collection import Collection
from priorlab.data.ingest.parts import read_queries
from priorlab.data.passages import parents_of
from priorlab.data.queries import Queries
from priorlab.data.read.layouts import QUERIES
from priorlab.data.read.tables import reader
from priorlab.data.source import Source
from priorlab.data.trec.files import (
    is_keyed_by_text,
    is_negated,
    ranking_frame,
    read_run_file,
    require_overlap,
    scores_rise_with_rank,
)
from priorlab.evaluate.evaluation import count_missing
from priorlab.likelihoods.run_file import RunFile
from priorlab.posterior.model import Model
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.runs.folder import read_model
from priorlab.runs.likeness import require_alike, score_differences


def rerank(
    folder: Path,
    model: Model,
    collection: Collection,
    source: Source,
    run_file: Any,
    queries: Any,
    accept_changes: bool,
) -> pl.DataFrame:
    lines = read_run_file(run_file, source, with_ranks=True)
    known = known_queries(collection, source, queries)
    lines = lines.with_columns(known.ids_for(lines["query"]))
    asked = _queries_of(lines, collection, known, are_given=queries is not None)
    asked = _with_texts(asked, model, is_keyed_by_text(run_file, source))
    likelihood = RunFile.of(lines, model.posterior.likelihood, is_negated(run_file, source))
    if fitted := int(model.was_fitted_on(asked, collection.qrels).sum()):
        notice(f"{fitted:,} of the {len(asked):,} queries were used in fitting, so any figure on them is optimistic")
    if model.is_idle:
        notice("every λ is 0, so the priors change no ranking")

    fitted_pipeline = posterior = model.posterior
    _require_known_documents(collection, folder, likelihood.documents(), accept_changes)
    widened = collection.including(likelihood.documents())
    if widened is not collection:  # rows have moved, so the parts are bound afresh
        model = read_model(folder, 0, likelihood, widened)
        posterior = Pipeline.restore(likelihood, posterior.state())
        posterior.bind(widened)
    likelihood.bind(widened)
    likelihood.check(asked)
    differences = score_differences(fitted_pipeline, likelihood, asked)
    if not likelihood.lower_is_better and scores_rise_with_rank(run_file, source):
        differences = [
            "the run file's scores rise with its rank column, but those that λ was fitted to fall, so negate them"
        ]
    require_alike(differences, accept_changes)
    depth = int(lines["query"].value_counts()["count"].to_numpy().max())
    every_line = posterior.retrieve.copy_with(
        depth=depth,
        whole_corpus=False,
        keep_later=True,
        exclude_copies=False,
        exclude_self=bool(posterior.retrieve.exclude_self),
    )
    pipeline = Pipeline(likelihood, posterior.stages | {posterior.retrieve_name: every_line})
    if pipeline.rerankers:
        asked.require_text("re-ranking")
    retrieved = likelihood.retrieve(asked, posterior.retrieve.depth)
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


def _with_texts(asked: Queries, model: Model, ids_are_texts: bool) -> Queries:
    """Which an intent prior cannot do without."""
    lacking = asked.table.filter(pl.col("text").is_null())["id"]
    if ids_are_texts or lacking.str.contains(r"\s").any():
        return Queries(asked.table.with_columns(pl.col("text").fill_null(pl.col("id"))))
    readers = [name for name, prior in model.active_priors.items() if prior.uses_intent]
    if readers and len(lacking):
        raise PriorlabError(
            f"{readers[0]} reads the query's words, and {len(lacking):,} queries have none ({some(lacking)}). Give "
            f"them with --queries FILE, or leave it out with --weight {readers[0]}=0"
        )
    return asked


def _require_known_documents(collection: Collection, folder: Path, listed: pl.Series, accept_changes: bool) -> None:
    """The priors can say nothing of the others."""
    widened = collection.including(listed, quietly=True)
    unknown = widened.unknown_to(collection.corpus)
    if collection.folder != folder / "collection":
        saved = Collection.open(folder / "collection").corpus
        if forgotten := int((saved.rows_of(unknown) >= 0).sum()):
            lack = f"it lacks {forgotten:,} documents of the run file that the run has; give new documents with --add"
            require_alike([lack], accept_changes)
    if pattern := collection.corpus.passage_pattern:  # a new passage of a known document has that one's links
        unknown = unknown.filter(collection.corpus.document_rows_of(parents_of(unknown, pattern)) < 0)
    if len(unknown) == len(listed):
        raise PriorlabError(
            f"the run knows none of the run file's documents ({some(listed)}); "
            f"its own are {some(collection.corpus.ids)}. Spell the ids alike, or give new documents with --add"
        )

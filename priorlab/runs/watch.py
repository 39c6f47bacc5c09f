"""A saved run on newer queries and labels, of which it is measured on those that did not fit it."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from priorlab.core.component import build
from priorlab.core.errors import PriorlabError
from priorlab.data.changes import most_are_gone
from priorlab.data.collection import Collection
from priorlab.data.ids import respelled_as
from priorlab.data.ingest.load import open_newer
from priorlab.data.merge import merged_queries, with_added
from priorlab.data.queries import Queries
from priorlab.data.read.tables import each_table
from priorlab.data.source import Source
from priorlab.data.trec.files import require_shared_documents
from priorlab.likelihoods.base import Likelihood
from priorlab.likelihoods.run_file import RunFile
from priorlab.runs.folder import read_model
from priorlab.runs.likeness import require_alike, score_differences
from priorlab.runs.newer_data import NewerData
from priorlab.runs.opened import Newer, OpenedRun
from priorlab.settings.config_files import merged
from priorlab.settings.file_paths import map_files, run_files_in
from priorlab.settings.resolve import likelihood_spec
from priorlab.storage.digest import digest, file_digest

R = TypeVar("R", bound=OpenedRun)
_HOW_TO_READ = {"reading", "columns"}


def on_newer(run: R, files: dict[str, Any], hits: Any, accept_changes: bool) -> R:
    """Each part that `files` lacks stays the run's. `hits` take the place of its run file."""
    kept, added = Collection.open(run.collection.folder), files.pop("add", None)
    if len(kept.clicks):
        files["reading"] = {"seen": asdict(kept.log.whole), **files.get("reading", {})}
    newer = open_newer(files, run.config, kept) if files.keys() - _HOW_TO_READ else None
    read_as = Source.parse(merged(run.config.read_as, {key: files[key] for key in files.keys() & _HOW_TO_READ}))
    documents = NewerData.of(kept, _documents(kept, newer), added, read_as)
    documents = replace(documents, joined=_with_labels(documents.joined, kept, newer))
    likelihood = _likelihood(run, hits)
    collection = documents.for_likelihood(likelihood)
    model = read_model(run.folder, 0, likelihood, collection)

    differences = documents.differences(model.data_readers)
    if gone := most_are_gone(kept.corpus, collection.corpus):
        differences.append(f"{gone}; to keep them, give it with --add")
    labelled = collection.queries.with_ids(pl.concat([collection.qrels["query"], collection.clicks["query"]]))
    if hits is not None and isinstance(likelihood, RunFile):
        differences += score_differences(run.model.posterior, likelihood, labelled)
    require_alike(differences, accept_changes)

    has_new_labels = newer is not None and bool(len(newer.qrels) or len(newer.clicks))
    record = run.record
    if newer is not None and has_new_labels:
        model = replace(model, partition=run.model.partition)  # whose own texts say what fitted it
        if len(newer.qrels) or not len(kept.clicks):  # a run on a log keeps its own settings for a newer one
            record = replace(record, labels={"type": "judgments" if len(newer.qrels) else "clicks"})
    data = digest(collection.fingerprint, newer and newer.fingerprint, hits is not None and _hits_digest(likelihood))
    return replace(run, record=record, collection=collection, model=model, newer=Newer(data[:8], has_new_labels))


def _documents(kept: Collection, newer: Collection | None) -> Collection | None:
    """What takes the place of the run's own, if anything does. Links or interactions alone join those that it has."""
    if newer is None or len(newer.corpus):
        return newer
    return with_added(kept, newer) if newer.evidence.event_kinds else None


def _with_labels(collection: Collection, kept: Collection, newer: Collection | None) -> Collection:
    if newer is None:
        return collection
    queries = Queries(merged_queries(kept.queries.table, newer.queries.table))
    collection = replace(collection, queries=queries, qrels=kept.qrels, clicks=kept.clicks, log=kept.log)
    if not len(newer.qrels) and not len(newer.clicks):
        return collection
    qrels, clicks = newer.qrels, newer.clicks
    for labels in (qrels, clicks):
        if len(labels) and len(collection.corpus) and (collection.corpus.document_rows_of(labels["doc"]) < 0).all():
            require_shared_documents(
                collection.corpus.ids, labels["doc"], "the run's documents", "those of the new labels"
            )
    qrels = qrels.with_columns(respelled_as(qrels["doc"], collection.corpus.ids, "the judged documents' ids"))
    clicks = clicks.with_columns(respelled_as(clicks["doc"], collection.corpus.ids, "the logged documents' ids"))
    return replace(collection, qrels=qrels, clicks=clicks, log=newer.log).with_passages()


def _likelihood(run: OpenedRun, hits: Any) -> Likelihood:
    spec = run.config.likelihood
    if hits is None:
        return build(spec, Likelihood)
    named = likelihood_spec(hits)
    if len(run_files_in(spec)) != 1 or not run_files_in(named):
        raise PriorlabError("--likelihood gives newer hits to a run that was fitted to one run file, and this was not")
    return build(map_files(spec, ("run_file",), lambda file_spec: file_spec | named), Likelihood)


def _hits_digest(likelihood: Likelihood) -> list[str]:
    return [file_digest(Path(path)) for file_spec in run_files_in(likelihood.spec()) for path in each_table(file_spec)]

"""Checks, before any training, for the ways in which data can show a gain that is not there."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, under_key
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.data.target_leakage import leakage_sentence, leaking_events
from priorlab.labels.base import Labels
from priorlab.labels.splits import Partition
from priorlab.metrics.judgments import Judgments
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import Prior
from priorlab.priors.hooks import ChecksRequests

_SAMPLE, _FEW = 100, 0.1  # queries; and a share of them
_STRAY_COUNT, _STRAY_SHARE = 2, 0.02  # of the relevant candidates, which may be misdated


def check_for_leaks(
    pipeline: Pipeline, request: Request, labels: Labels, partition: Partition, allows_leakage: bool
) -> None:
    """`request` has the queries of every role."""
    collection, known, used = labels.collection, labels.known(), request.queries
    check_priors_times(request)
    _check_later_candidates(pipeline, request, known.filter(pl.col("grade") > 0))
    of_training = known.filter(pl.col("query").is_in(partition.train.queries.ids.implode()))
    _check_own_documents(pipeline, collection, used, Judgments.of(of_training, used, collection.corpus))
    _check_copies(pipeline, request, partition.train.queries, known)
    if not allows_leakage:
        for queries in (partition.dev.queries, partition.test.queries, used):
            _check_target_leakage(request.priors.priors, collection, queries, known)


def _check_later_candidates(pipeline: Pipeline, request: Request, relevant: pl.DataFrame) -> None:
    """A candidate from after its query cannot have been relevant, which any prior of age would learn."""
    retrieve, queries, evidence = pipeline.retrieve, request.queries, request.priors.evidence
    if not retrieve.may_drop_later(pipeline.likelihood, queries) or not evidence.corpus.table["date"].count():
        return
    rows = pipeline.likelihood.candidates(queries, retrieve.depth).rows
    is_later = evidence.is_later(rows, queries.asked_until)
    if not is_later.any():
        return
    is_relevant = Judgments.of(relevant, queries, evidence.corpus).grades_of(rows) > 0
    misdated = int((is_later & is_relevant).sum())
    if misdated > max(_STRAY_COUNT, _STRAY_SHARE * is_relevant.sum()):
        raise PriorlabError(
            f"{misdated:,} relevant or clicked candidates are dated after their query, so the dates are not those of "
            "publication. Name that column with --columns.corpus.date; or, to keep such candidates, pass "
            f"--stages.{pipeline.retrieve_name}.keep_later true"
        )
    notice(f"{int(is_later.sum()):,} candidates are dated after their query, and are dropped")


def _check_own_documents(pipeline: Pipeline, collection: Collection, used: Queries, trained: Judgments) -> None:
    """`trained` are the labels of `used`. A query's own document stays if those say that it is the answer."""
    retrieve = pipeline.retrieve
    own_rows = retrieve.own_rows(used, collection.corpus)
    if retrieve.exclude_self is not None or (own_rows < 0).all():
        return
    is_labelled = (own_rows >= 0) & np.isin(np.arange(len(used)), trained.query)
    is_answer = trained.grades_of(own_rows[:, None])[:, 0] > 0
    if is_answer.sum() > is_labelled.sum() / 2:
        retrieve.exclude_self = False
        retrieve.pin(exclude_self=False)
    else:
        notice(f"{int((own_rows >= 0).sum()):,} queries are documents of the corpus too; none retrieves itself")


def _check_copies(pipeline: Pipeline, request: Request, train: Queries, known: pl.DataFrame) -> None:
    """A prior would gain by demoting a query's own copy, which no user's search has."""
    retrieve, evidence = pipeline.retrieve, request.priors.evidence
    if retrieve.exclude_copies is not None:
        return
    retrieve.exclude_copies = False
    if retrieve.exclude_self is not False and evidence.corpus.words.any() and train.table["text"].count():
        sample = train[np.arange(0, len(train), 1 + len(train) // _SAMPLE)]
        found = retrieve.find(pipeline.likelihood, Request(sample, request.priors, cached=False), 10, None)
        is_copy = retrieve.copies_among(found, sample, evidence.corpus)
        is_answer = Judgments.of(known, sample, evidence.corpus).grades_of(found.rows) > 0
        with_copy, answered = int(is_copy.any(1).sum()), int((is_copy & is_answer).any(1).sum())
        retrieve.exclude_copies = with_copy >= max(3, _FEW * len(sample)) and answered <= _FEW * with_copy
    retrieve.pin(exclude_copies=retrieve.exclude_copies)
    if retrieve.exclude_copies:
        notice("many queries are documents of the corpus too, under other ids; none retrieves itself")


def _check_target_leakage(
    priors: Mapping[str, Prior], collection: Collection, queries: Queries, labels: pl.DataFrame
) -> None:
    for kind in leaking_events(collection, queries, labels):
        if readers := [name for name, prior in priors.items() if prior.reads(kind)]:
            raise PriorlabError(
                f"{leakage_sentence(kind).replace('The', 'the', 1)}, so {readers[0]} would show a gain that is only "
                f"leakage. Give the queries and the {kind} their times; or, if the {kind} did come first, pass "
                "--allow-echo true"
            )


def check_priors_times(request: Request) -> None:
    for name, prior in request.priors.priors.items():
        if isinstance(prior, ChecksRequests):
            with under_key("priors", name):
                prior.check_requests(request.context)

"""The pipeline with priors against the same without, stage by stage."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates, gather_queries
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.evaluate.assumptions import assumptions
from priorlab.evaluate.groups import Group, by_frequency, groups_of
from priorlab.evaluate.known_items import title_groups
from priorlab.evaluate.repeats import Familiar
from priorlab.evaluate.results import Results
from priorlab.evaluate.standing import Standing
from priorlab.evaluate.summary import SystemNames
from priorlab.labels.base import Labels
from priorlab.labels.splits import Part
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure
from priorlab.metrics.significance import paired
from priorlab.posterior.model import Assignment, Model
from priorlab.settings.config import Evaluation

Trace = dict[str, Candidates]  # the ranking after each stage


def units(queries: Queries, settings: Evaluation) -> np.ndarray | None:
    """Each query's user, where users are the unit of significance: one user's queries are not independent."""
    users = queries.context.users
    if settings.unit == "user":
        if not users.all():
            raise PriorlabError("evaluation.unit is user, but some queries have none")
        return users
    if settings.unit == "auto" and users.all() and len(set(users)) > 1:
        return users
    return None


def joined_part(assignments: Sequence[Assignment], collection: Collection) -> Part:
    """All their queries."""
    ids = pl.concat([part.queries.ids for _, part in assignments])
    return replace(assignments[0].part, queries=collection.queries.with_ids(ids))


def with_hits(assignments: Sequence[Assignment]) -> list[Assignment]:
    """For a decision. A query without hits ties under any two runs, so it would only dilute their difference."""
    kept = []
    for model, part in assignments:
        has_hits = model.baseline.candidates(model.request(part.queries)).valid[:, 0]
        kept.append(Assignment(model, part[np.flatnonzero(has_hits)]))
    asked, answered = (sum(len(part) for _, part in side) for side in (assignments, kept))
    if answered < asked / 2:
        raise PriorlabError(
            f"{asked - answered:,} of the {asked:,} queries have no hits, so nothing can be decided; "
            "give a run file that has them, with --likelihood"
        )
    return kept


def evaluate_parts(
    assignments: Sequence[Assignment], labels: Labels, settings: Evaluation, split: str, caveats: Sequence[str] = ()
) -> Results:
    collection, model = labels.collection, assignments[0].model
    part = joined_part(assignments, collection)
    queries = part.queries

    traces, notes = {}, []
    for system in ("likelihood", "posterior"):
        traces[system] = _trace(assignments, labels, queries, with_priors=system == "posterior")
        notes += [f"{system.title()}: {note}" for note in _reranker_notes(assignments)]
    rankings = {system: list(trace.values())[-1] for system, trace in traces.items()}
    retrieved = traces["likelihood"][model.baseline.retrieve_name]

    evaluator = labels.yardstick(part, retrieved, [rankings["posterior"]])
    comparison = evaluator.compare(
        rankings, settings.metrics, settings.test, settings.correction, units(queries, settings)
    )
    familiar = Familiar.of(assignments, part, labels)
    assumed = assumptions([ranker for ranker, _ in assignments], collection, evaluator, retrieved)
    comparison.caveats.extend([*caveats, *familiar.caveats(comparison), *assumed])

    if part.role and part.role != split.lower() and not part.split:
        split = part.role  # which stands in for the role that was asked for
    title = f"Results on {split}, cross-fitted" if len(assignments) > 1 else f"Results on {split}"
    tables = evaluator.tables(title, comparison, rankings)
    if len(model.posterior.stages) > 2:
        measure = evaluator.measures(settings.metrics)[0][0]
        rows = _stage_rows(model, traces, evaluator.judgments, measure, comparison)
        tables.append(Table(f"{measure.name} after each stage", rows, notes))
    for (_, before), (name, after) in pairwise(traces["posterior"].items()):
        tables += model.posterior.later[name].report(before, after, model.request(queries), evaluator.judgments)

    if empty := int((~retrieved.valid[:, 0]).sum()):
        notice(f"{empty:,} queries of {split} retrieve nothing, and score 0")
    count_missing(model, retrieved, split)
    fitted = queries.ids.filter(familiar.is_fitted).to_list()
    return Results(split, comparison, tables, evaluator, rankings, fitted, familiar.is_seen, SystemNames.of(model))


def groups_in(results: Results, labels: Labels, model: Model, earlier: Model | None = None) -> list[Group]:
    """The change on each group of queries. `earlier` made the first ranking, if the likelihood alone did not."""
    comparison, queries, rankings = results.comparison, results.queries, results.rankings
    standing, members = Standing.of(labels, queries), by_frequency(comparison)
    if results.is_seen.any() and not results.is_seen.all():
        members |= {"seen queries": results.is_seen, "new queries": ~results.is_seen}
    if comparison.weights is None:
        members |= standing.members(_best_documents(results.judgments), "queries for {} document")
    else:  # what was clicked depends on the logged ranking, so a group by that would favour it
        members |= standing.members(next(iter(rankings.values())).rows[:, 0], "queries with {} first hit")
    groups = groups_of(comparison, members)
    try:
        return groups + title_groups((earlier, model), queries, rankings, standing)
    except PriorlabError as error:  # as when its engine is out of reach
        notice(f"no title could be searched for: {error}")
        return groups


def _best_documents(judgments: Judgments) -> np.ndarray:
    """Of each query: a row with its highest grade, or -1 if none is relevant."""
    rows, rising = np.full(judgments.count, -1), np.argsort(judgments.grades, kind="stable")
    relevant = rising[judgments.grades[rising] > 0]
    rows[judgments.query[relevant]] = judgments.rows[relevant]  # the last to be assigned is the best
    return rows


def count_missing(model: Model, ranking: Candidates, whose: str) -> None:
    rows = np.unique(ranking.rows[ranking.valid])
    for name in model.priors.names:
        lacks, policy = model.priors[name].missing(rows)
        if lacks.any():
            message = f"{name}: {int(lacks.sum()):,} of {len(rows):,} candidate documents of {whose} {policy}"
            notice(message, is_detail=name not in model.active_priors)


def _trace(assignments: Sequence[Assignment], labels: Labels, queries: Queries, with_priors: bool) -> Trace:
    """Of all the queries, each ranked by its own model."""
    traces = []
    for model, part in assignments:
        pipeline = model.posterior if with_priors else model.baseline
        traces.append(dict(pipeline.trace(model.request_for(part, labels))))
    if len(traces) == 1:
        return traces[0]
    places = [queries.positions_of(part.queries.ids) for _, part in assignments]
    return {
        stage: gather_queries(
            len(queries), [(positions, trace[stage]) for positions, trace in zip(places, traces, strict=True)]
        )
        for stage in traces[0]
    }


def _reranker_notes(assignments: Sequence[Assignment]) -> list[str]:
    stages = [stage for model, _ in assignments for stage in model.posterior.rerankers.values()]
    distinct = dict.fromkeys(stage.likelihood for stage in stages)
    return [note for likelihood in distinct for note in likelihood.take_notes()]


def _stage_rows(
    model: Model, traces: dict[str, Trace], judgments: Judgments, measure: Measure, comparison: Comparison
) -> list[dict[str, Any]]:
    rows = []
    plain = incoming = traces["likelihood"][model.baseline.retrieve_name]
    earlier_means = np.zeros(2)
    for name, ranking in traces["posterior"].items():
        plain = traces["likelihood"].get(name, plain)
        without, with_priors = judgments.evaluate(plain, measure), judgments.evaluate(ranking, measure)
        means = np.array([without.mean(), with_priors.mean()])
        row = {"stage": name, "without priors": float(means[0]), "with priors": float(means[1])}
        row["p"] = paired(with_priors, without, comparison.test, comparison.users).p
        if reranker := model.posterior.rerankers.get(name):
            row["re-ranking gain (without, with)"] = ", ".join(f"{gain:+.4f}" for gain in means - earlier_means)
            row["calls a query"] = reranker.calls(incoming)
        rows.append(row)
        incoming, earlier_means = ranking, means
    return rows

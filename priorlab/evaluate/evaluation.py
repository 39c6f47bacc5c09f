"""The pipeline with priors against the same without, stage by stage."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates, gather_queries
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.evaluate.assumptions import assumptions
from priorlab.evaluate.repeats import is_repeat, seen_and_new
from priorlab.evaluate.results import Results
from priorlab.labels.splits import Part
from priorlab.metrics.comparison import Comparison, fitted_caveat
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure, fit_for
from priorlab.metrics.significance import paired
from priorlab.posterior.model import Model
from priorlab.settings.config import Evaluation

Trace = dict[str, Candidates]  # the ranking after each stage


class Assignment(NamedTuple):
    """A model, and the queries that it ranks."""

    model: Model
    part: Part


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


def evaluate_parts(
    assignments: Sequence[Assignment],
    collection: Collection,
    settings: Evaluation,
    split: str,
    caveats: Sequence[str] = (),
) -> Results:
    model, first_part = assignments[0]
    queries = collection.queries.with_ids(pl.concat([part.queries.ids for _, part in assignments]))
    judgments = Part(first_part.split, queries).judgments(collection)
    measures, withheld = fit_for([Measure.parse(name) for name in settings.metrics], judgments.grades)
    users = units(queries, settings)

    traces, notes = {}, []
    for system in ("likelihood", "posterior"):
        traces[system] = _trace(assignments, queries, with_priors=system == "posterior")
        notes += [f"{system.title()}: {note}" for note in _reranker_notes(assignments)]
    rankings = {system: list(trace.values())[-1] for system, trace in traces.items()}
    values = {
        system: {m.name: judgments.evaluate(ranking, m) for m in measures} for system, ranking in rankings.items()
    }

    qrels = collection.judged(str(first_part.split)).filter(pl.col("query").is_in(queries.ids.implode()))
    is_fitted, repeats = _familiar(assignments, queries, collection)
    if len(collection.clicks) and not model.partition.train.split and first_part.split != model.partition.dev.split:
        is_fitted, repeats = np.zeros_like(is_fitted), repeats | is_fitted  # on their clicks, not these judgments
    caveats, apart = list(caveats), []
    if is_fitted.any():
        caveats.append(fitted_caveat(int(is_fitted.sum()), len(queries)))
    if (repeats & ~is_fitted).any():
        first_values = {system: own[measures[0].name] for system, own in values.items()}
        table, caveat = seen_and_new(repeats | is_fitted, measures[0].name, first_values, settings.test)
        apart.append(table)
        if caveat:
            caveats.append(caveat)
    caveats += assumptions([own for own, _ in assignments], collection, queries, qrels, rankings["likelihood"])
    comparison = Comparison(
        queries.ids.to_list(), values, settings.test, settings.correction, users, caveats=caveats, notes=withheld
    )

    title = f"Results on {split}, cross-fitted" if len(assignments) > 1 else f"Results on {split}"
    tables = [comparison.table(title), *apart]
    if len(model.posterior.stages) > 2:
        rows = _stage_rows(model, traces, judgments, measures[0], comparison)
        tables.append(Table(f"{measures[0].name} after each stage", rows, notes))
    for (_, before), (name, after) in pairwise(traces["posterior"].items()):
        tables += model.posterior.later[name].report(before, after, model.request(queries), judgments)

    retrieved = traces["likelihood"][model.baseline.retrieve_name]
    if empty := int((~retrieved.valid[:, 0]).sum()):
        notice(f"{empty:,} queries of {split} retrieve nothing, and score 0")
    count_missing(model, retrieved, split)
    return Results(
        split, comparison, tables, queries, qrels, judgments, rankings, queries.ids.filter(is_fitted).to_list()
    )


def count_missing(model: Model, ranking: Candidates, whose: str) -> None:
    rows = np.unique(ranking.rows[ranking.valid])
    for name in model.priors.names:
        lacks, policy = model.priors[name].missing(rows)
        if lacks.any():
            notice(f"{name}: {int(lacks.sum()):,} of {len(rows):,} candidate documents of {whose} {policy}")


def _familiar(
    assignments: Sequence[Assignment], queries: Queries, collection: Collection
) -> tuple[np.ndarray, np.ndarray]:
    """Which queries fitted the model that ranks them, and which repeat one that did."""
    is_fitted, repeats = np.zeros((2, len(queries)), bool)
    for model, part in assignments:
        own = queries.positions_of(part.queries.ids)
        is_fitted[own] = model.was_fitted_on(part.queries, collection.qrels)
        if not is_fitted[own].all():
            repeats[own] = is_repeat(model, part.queries)
    return is_fitted, repeats


def _trace(assignments: Sequence[Assignment], queries: Queries, with_priors: bool) -> Trace:
    """Of all the queries, each ranked by its own model."""
    traces = []
    for model, part in assignments:
        pipeline = model.posterior if with_priors else model.baseline
        is_training = part.split == model.partition.train.split
        traces.append(dict(pipeline.trace(model.request(part.queries, is_training=is_training))))
    if len(traces) == 1:
        return traces[0]
    places = [queries.positions_of(part.queries.ids) for _, part in assignments]
    return {
        stage: gather_queries(len(queries), [(own, trace[stage]) for own, trace in zip(places, traces, strict=True)])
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

"""One run against an earlier one, on the newer run's data and on queries that fitted neither."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from priorlab.core.candidates import Candidates
from priorlab.core.component import build
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.evaluate.clicks import compare_by_clicks
from priorlab.evaluate.evaluation import units
from priorlab.evaluate.repeats import is_repeat
from priorlab.labels.clicks.estimate import Counterfactual
from priorlab.labels.splits import Part
from priorlab.likelihoods.base import Likelihood
from priorlab.likelihoods.run_file import RunFile
from priorlab.metrics.comparison import Comparison
from priorlab.metrics.measures import Measure, fit_for
from priorlab.posterior.model import Model
from priorlab.runs.likeness import corpus_differences
from priorlab.settings.config import Evaluation

if TYPE_CHECKING:
    from priorlab.runs.run import Run

OLD, NEW = "baseline", "this run"
_FEWEST = 2


class NothingHeldOutError(PriorlabError):
    """Every query fitted one of the two runs."""


@dataclass(frozen=True)
class _Side:
    """One run's model, over the newer run's documents."""

    model: Model
    collection: Collection

    def is_new_to(self, queries: Queries) -> np.ndarray:
        return ~(self.model.was_fitted_on(queries, self.collection.qrels) | is_repeat(self.model, queries))


def against(new: "Run", old: "Run", split: str, settings: Evaluation) -> Comparison:
    """By the split's judgments, or without any by the held-out clicks."""
    differences = corpus_differences(old.collection.corpus, new.collection.corpus, old.model.data_readers)
    comparison = _compared(new, old, split, settings)
    misled = [f"The baseline is misled by the new data: {message}." for message in differences]
    return replace(comparison, caveats=[*comparison.caveats, *misled])


def _compared(new: "Run", old: "Run", split: str, settings: Evaluation) -> Comparison:
    if new.click_labels and split.lower() == "test" and not new.model.partition.test.split:
        return _by_clicks(new, old)
    assignments = new.assignments(split)
    rival = _rival(new, old, new.collection.queries.with_ids(pl.concat([p.queries.ids for _, p in assignments])))
    asked = [Measure.parse(name) for name in settings.metrics]
    measures, withheld = fit_for(asked, new.collection.qrels["grade"].to_numpy())
    tables, count = [], 0
    for model, part in assignments:
        count += len(part.queries)
        kept = Part(part.split, _unfitted(part.queries, rival, _Side(model, new.collection)))
        if not len(kept.queries):
            continue
        columns: dict[str, np.ndarray] = {}
        for system, own in ((OLD, rival), (NEW, _Side(model, new.collection))):
            ranking = own.model.posterior.rank(own.model.request(kept.queries))
            judgments = kept.judgments(own.collection)
            columns |= {f"{system} {m.name}": judgments.evaluate(ranking, m) for m in measures}
        tables.append(pl.DataFrame({"id": kept.queries.ids, **columns}))
    caveats = _left_out(sum(map(len, tables)), count, split)
    table = pl.concat(tables).sort("id")
    values = {system: {m.name: table[f"{system} {m.name}"].to_numpy() for m in measures} for system in (OLD, NEW)}
    users = units(new.collection.queries.with_ids(table["id"]), settings)
    return Comparison(
        table["id"].to_list(), values, settings.test, settings.correction, users, caveats=caveats, notes=withheld
    )


def _by_clicks(new: "Run", old: "Run") -> Comparison:
    labels = new.click_labels
    assert labels
    logged = new.collection.queries.with_ids(labels.held_out["query"])
    rival = _rival(new, old, logged)
    queries = _unfitted(logged, rival, _Side(new.model, new.collection))
    caveats = _left_out(len(queries), len(logged), "the held-out log")
    before = rival.model.posterior.rank(rival.model.request(queries))
    rows = new.collection.corpus.rows_of(rival.collection.corpus.ids)[before.rows]
    rankings = {
        OLD: Candidates(np.where(before.valid, rows, -1), before.scores),
        NEW: new.model.posterior.rank(new.model.request(queries)),
    }
    return compare_by_clicks(Counterfactual.of(labels, queries), rankings, caveats)


def _rival(new: "Run", old: "Run", queries: Queries) -> _Side:
    likelihood = build(old.config.likelihood, Likelihood)
    if isinstance(likelihood, RunFile) and isinstance(newer := new.model.posterior.likelihood, RunFile):
        likelihood.bind(new.collection)
        if likelihood.count_answered(queries) < newer.count_answered(queries):
            notice("the baseline's run file lacks some of these queries, so it re-ranks this run's scores")
            likelihood.lines, likelihood.was_negated = newer.lines, newer.was_negated
            del likelihood.corpus
    collection = new.collection.including(likelihood.documents(), quietly=True)
    model = Model.load(old.folder, old.folder.resolve(), likelihood, collection)
    # Its own queries' texts say what fitted it, since the newer data may use their ids for others.
    return _Side(Model(model.priors, model.posterior, model.baseline, old.model.partition), collection)


def _unfitted(queries: Queries, *sides: _Side) -> Queries:
    return queries[np.flatnonzero(np.all([side.is_new_to(queries) for side in sides], 0))]


def _left_out(kept: int, count: int, whose: str) -> list[str]:
    if kept < _FEWEST:
        raise NothingHeldOutError(
            f"of the {count:,} queries of {whose}, {kept} fitted neither run: too few to compare on"
        )
    return [f"{count - kept:,} queries of {whose} fitted one of the runs, and are left out."] if kept < count else []

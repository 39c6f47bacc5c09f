"""Evaluation without judgments, on the held-out searches of a click log."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError
from priorlab.core.table import Table
from priorlab.evaluate.assumptions import assumptions
from priorlab.evaluate.repeats import is_repeat
from priorlab.evaluate.results import Results
from priorlab.labels.clicks.estimate import Counterfactual
from priorlab.labels.clicks.examination import Examination
from priorlab.labels.clicks.labels import ClickLabels
from priorlab.metrics.comparison import Comparison, difference_cells
from priorlab.metrics.significance import Difference
from priorlab.posterior.model import Model

METRIC = "expected clicks"
_MOSTLY_SHOWN = 0.05  # of the top 10: past this much more that is unshown, the verdict says so


class ExaminationTable(Table):
    """Examination by rank, which the report draws."""


@dataclass(frozen=True)
class _ClickComparison(Comparison):
    """Its values are scaled so that their mean is over searches, and its test is the counterfactual one."""

    known: dict[str, dict[str, Difference]] = field(default_factory=dict)

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        return self.known


def evaluate_clicks(model: Model, labels: ClickLabels, split: str) -> Results:
    collection = labels.collection
    queries = collection.queries.with_ids(labels.held_out["query"])
    if not len(queries):
        raise PriorlabError("the log is too small for any of it to be held out, so there is nothing to evaluate on")
    request, estimate = model.request(queries), Counterfactual.of(labels, queries)
    rankings = {"likelihood": model.baseline.rank(request), "posterior": model.posterior.rank(request)}
    everyone = np.ones(len(queries), bool)
    is_seen = model.was_fitted_on(queries, collection.qrels) | is_repeat(model, queries)

    groups = {"all": everyone, "seen": is_seen, "new": ~is_seen}
    if is_seen.all() or not is_seen.any():
        groups = {"seen" if is_seen.any() else "new": everyone}
    rows = [row for name, among in groups.items() for row in _rows(estimate, rankings, name, among)]

    caveats = []
    before, after = (estimate.never_shown(ranking, everyone) for ranking in rankings.values())
    if after > before + _MOSTLY_SHOWN:
        caveats.append(f"The log never showed {after:.0%} of the new top 10, which counts as never clicked.")
    if is_seen.any():
        caveats.append(
            f"{is_seen.sum():,} of the {len(queries):,} queries were seen in fitting, which priors can remember."
        )
    clicked = labels.held_out.filter(labels.held_out["clicked"] > 0).select("query", "doc", grade="clicked")
    caveats += assumptions([model], collection, queries, clicked.unique(["query", "doc"]), rankings["likelihood"])
    if labels.examination.is_a_guess:
        caveats.append("It assumes that rank k is looked at with chance 1/k, which the log cannot confirm.")
    note = (
        f"A counterfactual estimate from {estimate.searches.sum():,.0f} held-out searches, with weights clipped at "
        f"{labels.clip:g}. The gain is over the logged ranking, and its interval is by query. A result that was never "
        "shown counts as never clicked."
    )
    comparison = compare_by_clicks(estimate, rankings, caveats)
    tables = [Table("Expected clicks a search", rows, [note, *caveats]), examination_table(labels.examination)]
    no_judgments = collection.qrels.clear().drop("split")
    return Results(split, comparison, tables, queries, no_judgments, estimate.judgments, rankings)


def compare_by_clicks(estimate: Counterfactual, rankings: dict[str, Candidates], caveats: list[str]) -> Comparison:
    """The second ranking against the first."""
    (_, before), (name, after) = rankings.items()
    values = {system: {METRIC: estimate.clicks(r) / estimate.searches.mean()} for system, r in rankings.items()}
    known = {name: {METRIC: estimate.difference(after, before, np.ones(len(estimate.queries), bool))}}
    return _ClickComparison(estimate.queries.ids.to_list(), values, caveats=caveats, known=known)


def examination_table(examination: Examination) -> Table:
    probabilities, errors = examination.probabilities, examination.errors
    rows = []
    for rank in [rank for rank in range(1, len(probabilities) + 1) if rank <= 10 or rank % 10 == 0][:20]:
        row = {"rank": rank, "examination": float(probabilities[rank - 1])}
        if errors.any():
            row["± 95%"] = float(1.96 * probabilities[rank - 1] * errors[rank - 1])
        rows.append(row)
    return ExaminationTable("Examination, against the first rank", rows, [f"The curve is {examination.origin}."])


def _rows(
    estimate: Counterfactual, rankings: dict[str, Candidates], group: str, among: np.ndarray
) -> list[dict[str, Any]]:
    rows = []
    for system, ranking in {"logged": None, **rankings}.items():
        clicks = float(estimate.clicks(ranking)[among].sum() / estimate.searches[among].sum())
        row = {"queries": f"{group} ({among.sum():,})", "ranking": system, "clicks": clicks}
        if ranking is not None:
            row |= difference_cells(estimate.difference(ranking, None, among))
            row["top 10 never shown"] = estimate.never_shown(ranking, among)
        rows.append(row)
    return rows

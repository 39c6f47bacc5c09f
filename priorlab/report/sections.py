"""The parts of a report that come from the run itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorlab.analysis.findings import Chart, Findings
from priorlab.analysis.gains import most_moved
from priorlab.core.candidates import Candidates
from priorlab.core.table import Table
from priorlab.evaluate.decision import Decision
from priorlab.evaluate.groups import Group
from priorlab.evaluate.results import Results
from priorlab.labels.clicks.examination import ExaminationTable
from priorlab.labels.splits import Part
from priorlab.posterior.calibrate import Reliability
from priorlab.posterior.stage import LIKELIHOOD
from priorlab.runs.run import Run

_SHOWN = 10


@dataclass(frozen=True)
class Example:
    query: str
    text: str
    before: float
    after: float
    tables: list[Table]


def result_findings(results: Results) -> Findings:
    findings = Findings([str(results.served.needs)] if results.served.needs else [])
    for number, table in enumerate(results.tables):
        if isinstance(table, Reliability):
            lines = [{"line": "observed", **row} for row in table.rows]
            lines += [{"line": "ideal", "predicted": p, "observed": p} for p in (0.0, table.rows[-1]["predicted"])]
            findings.add("reliability", Table(table.title, lines), Chart("line", "predicted", "observed", "line"))
        elif isinstance(table, ExaminationTable):
            findings.add("examination", table, Chart("line", "rank", "examination"))
        else:
            findings.add(f"results-{number}" if number else "results", table)
    return findings


def gains_picture(results: Results) -> Findings:
    """The gain on all the queries, and on each group of them."""
    groups = [Group.of("all queries", results.comparison)]
    worst = results.worse_off
    groups += [group for group in results.groups if not group.is_part or group in worst]
    rows = [
        {"queries": group.name, "gain": group.change.mean, "low": group.change.low, "high": group.change.high}
        for group in groups
    ]
    findings = Findings()
    findings.add("gains", Table("The gain, with its 95% interval", rows), Chart("intervals", "gain", "queries"))
    return findings


def decision_findings(decision: Decision) -> Findings:
    return Findings(tables={f"decision-{number}": table for number, table in enumerate(decision.tables, 1)})


def examples(run: Run, results: Results) -> list[Example]:
    """The queries most helped and most hurt, with their rankings before and after."""
    before, after = (next(iter(results.comparison.of_each_query(system).values())) for system in results.rankings)
    grades = {
        system: results.judgments.grades_of(ranking.rows[:, :_SHOWN]) for system, ranking in results.rankings.items()
    }
    assignments = [(run.model, Part(None, results.queries))]
    if run.record.measured_models:
        assignments = [(model, part) for model, part in run.assignments(results.split)]
    searches = 1 if results.comparison.weights is None else results.comparison.weights
    grades = {system: (values.T / searches).T for system, values in grades.items()}
    found = []
    moved = most_moved(searches * (after - before), 6) + most_moved(searches * (before - after), 4)
    for query in moved or range(min(3, len(before))):
        one = results.queries[np.array([query])]
        model = next(model for model, part in assignments if part.queries.positions_of(one.ids)[0] >= 0)
        request = model.request(one, explain=True, cached=False)
        rankings = {"likelihood": model.baseline.rank(request), "posterior": model.posterior.rank(request)}
        tables = [
            _ranking_table(run, system, ranking, grades[system][query], results.evaluator.unit, rankings["likelihood"])
            for system, ranking in rankings.items()
        ]
        found.append(Example(one.ids[0], one.texts[0], float(before[query]), float(after[query]), tables))
    return found


def _ranking_table(
    run: Run, system: str, ranking: Candidates, grades: np.ndarray, label: str, plain: Candidates
) -> Table:
    corpus, rows = run.collection.corpus, []
    was = {row: rank for rank, row in enumerate(plain.rows[0].tolist(), 1)}
    for column, row in enumerate(ranking.rows[0, : len(grades)].tolist()):
        if row < 0:
            continue
        cells: dict[str, Any] = {"rank": column + 1}
        if system != LIKELIHOOD:
            cells["was"] = was.get(row)
        cells[label] = _grade(float(grades[column]))
        cells["doc"] = corpus.ids[row]
        cells["text"] = corpus.snippet(row)
        for name, values in {"score": ranking.scores, **ranking.terms}.items():
            cells[name] = float(values[0, column])
        rows.append(cells)
    return Table("Without priors" if system == LIKELIHOOD else "With priors", rows)


def _grade(grade: float) -> float | None:
    if not np.isfinite(grade):
        return None
    return int(grade) if grade.is_integer() else grade

"""An experiment's tables: a block for each likelihood, and a group of columns for each test set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from priorlab.analysis.cells import FIRST, QRELS, Cell, Cells
from priorlab.analysis.findings import Chart, Findings
from priorlab.analysis.study import ALONE, Row, Study, rows_of
from priorlab.core.latex import as_latex
from priorlab.core.table import Table
from priorlab.metrics.comparison import Comparison
from priorlab.runs.compare import compare

Grid = Mapping[tuple[str, Row, str], list[Cell]]  # by likelihood, row and test set: a cell for each seed


@dataclass(frozen=True)
class Tables:
    findings: Findings
    latex: dict[str, str]  # by the name of its table


def run_study(cells: Cells) -> Tables:
    study, grid = cells.study, {}
    cells.check()
    for likelihood, row, split in product(study.likelihoods, rows_of(study), study.splits):
        seeds = study.seeds if row.system else study.seeds[:1]
        grid[likelihood, row, split] = [cells.cell(likelihood, row, split, seed) for seed in seeds]

    stages, comparisons = list(next(iter(grid.values()))[0].run_files), {}
    for likelihood, split, stage in product(study.likelihoods, study.splits, stages):
        runs = {row.label: [cell.run_files[stage] for cell in grid[likelihood, row, split]] for row in rows_of(study)}
        qrels = grid[likelihood, Row(ALONE), split][0].folder / QRELS
        comparisons[likelihood, split, stage] = compare(qrels, runs, study.metrics)

    tables = Tables(Findings(), {})
    for number, metric in enumerate(next(iter(comparisons.values())).means[ALONE], 1):
        table, tables.latex[f"table-{number}"] = _table(study, grid, comparisons, metric)
        tables.findings.add(f"table-{number}", table)
    tables.findings.add("cells", Table("Cells", _listing(study, grid), is_listing=True))
    _add_gamma_charts(tables.findings, study, comparisons)
    return tables


def _table(
    study: Study, grid: Grid, comparisons: Mapping[tuple[str, str, str], Comparison], metric: str
) -> tuple[Table, str]:
    """With its LaTeX, in which each block's best is bold."""
    stages = list(dict.fromkeys(stage for *_, stage in comparisons))
    rows: list[dict[str, Any]] = []
    bold, breaks, groups = set(), [], {"likelihood": "", "pipeline": ""}
    for likelihood in study.likelihoods:
        breaks.append(len(rows))
        for row in rows_of(study):
            line = {"likelihood": likelihood, "pipeline": row.label}
            for split in study.splits:
                for stage in stages:
                    comparison, column = comparisons[likelihood, split, stage], f"{split} {stage}"
                    line[column], groups[column] = comparison.cell(row.label, metric), split
                    means = [by_metric[metric] for by_metric in comparison.means.values()]
                    if comparison.means[row.label][metric] == max(means):
                        bold.add((len(rows), column))
                line[f"{split} λ"], groups[f"{split} λ"] = _weights(grid[likelihood, row, split]), split
            rows.append(line)
    table = Table(metric, rows, [_method(study), *_caveats(grid)])
    return table, as_latex(table, bold, breaks[1:], list(groups.values()))


def _weights(cells: list[Cell]) -> str:
    """Each λ's mean over the seeds."""
    means = {name: np.mean([cell.weights[name] for cell in cells]) for name in cells[0].weights}
    return ", ".join(f"{mean:.2f}" if len(means) == 1 else f"{name} {mean:.2f}" for name, mean in means.items())


def _method(study: Study) -> str:
    method = "† differs from that likelihood alone, in a paired t-test at 0.05 with Holm's correction within its block."
    if len(study.seeds) > 1:
        method += f" Figures are the mean ± the standard deviation of {len(study.seeds)} seeds."
    return f"{method} No λ is fitted on the test set that it stands under."


def _caveats(grid: Grid) -> list[str]:
    """Of those that differ only in their figures, the first stands for all."""
    kinds: dict[str, list[str]] = {}
    for (likelihood, _, split), cells in grid.items():
        for caveat in (caveat for cell in cells for caveat in cell.caveats):
            kinds.setdefault(re.sub(r"[\d,.]+| of \w+ ", "", caveat), []).append(
                f"{likelihood} on {split}: {caveat.rstrip('.')}"
            )
    return [f"{said[0]}{', and likewise in other cells' if len(set(said)) > 1 else ''}." for said in kinds.values()]


def _listing(study: Study, grid: Grid) -> list[dict[str, Any]]:
    """Where each cell's run files and per-query values are."""
    return [
        {
            "likelihood": likelihood,
            "pipeline": row.label,
            "split": split,
            "seed": seed,
            "folder": f"cells/{cell.folder.name}",
        }
        for (likelihood, row, split), cells in grid.items()
        for seed, cell in zip(study.seeds, cells, strict=False)
    ]


def _add_gamma_charts(findings: Findings, study: Study, comparisons: Mapping[tuple[str, str, str], Comparison]) -> None:
    """Where several γ are listed: one for each system and test set, with a line for each likelihood."""
    for number, (system, split) in enumerate(product(study.systems, study.splits), 1):
        rows = sorted(
            (row for row in rows_of(study) if row.system == system and row.gamma is not None),
            key=lambda row: row.gamma or 0,
        )
        if len(rows) < 2:
            return
        points = []
        for likelihood in study.likelihoods:
            means = comparisons[likelihood, split, FIRST].means
            metric = next(iter(means[ALONE]))
            for row in (Row(ALONE, gamma=0), *rows):
                points.append({"likelihood": likelihood, "γ": row.gamma, metric: means[row.label][metric]})
        findings.add(f"gamma-{number}", Table(f"{system} on {split}", points), Chart("line", "γ", metric, "likelihood"))

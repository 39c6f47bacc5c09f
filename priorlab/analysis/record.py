"""An analysis is kept in its run's folder, and logged in that run's W&B group."""

from pathlib import Path

from priorlab.analysis.findings import Findings
from priorlab.runs.run import Run
from priorlab.storage.atomic import atomic_folder


def findings_folder(run: Run, job: str, split: str) -> Path:
    return run.folder / job / split.lower()


def record(run: Run, job: str, split: str, findings: Findings) -> None:
    findings.warnings[:0] = run.caveats(split)
    if not run.is_as_saved:
        return
    with atomic_folder(findings_folder(run, job, split)) as draft:
        findings.write(draft, split=split)
    with run.tracking(job) as tracker:
        for name, table in findings.tables.items():
            chart = findings.charts.get(name)
            if chart is None or chart.kind != "steps":
                tracker.table(name, table, quietly=chart is not None)
            if chart and chart.kind == "line":
                tracker.curve(f"{name}-plot", table, chart.x, chart.y, chart.series)

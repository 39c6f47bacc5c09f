"""One HTML file for a run, with nothing to fetch and no script."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
import yaml

from priorlab.analysis.findings import Findings
from priorlab.analysis.record import findings_folder
from priorlab.core.errors import PriorlabError, printable
from priorlab.core.version import __version__
from priorlab.evaluate.summary import SystemNames
from priorlab.evaluate.weights_table import brief_weights_table
from priorlab.report.learned import learned_findings
from priorlab.report.plots import draw, require_format
from priorlab.report.sections import decision_findings, examples, gains_picture, result_findings
from priorlab.report.table_files import table_files
from priorlab.runs.run import Run, opened
from priorlab.storage.atomic import write_own_files
from priorlab.storage.manifest import has_manifest
from priorlab.storage.ownership import written_files

_ANALYSES = {"Ablations": "ablate", "Audits": "audit"}


def write_report(run: Run | str | Path, split: str = "test", plots: Sequence[str] = ("svg",)) -> Path:
    """Write `report.html` in the run, with whatever `ablate` and `audit` have found for this split.

    Its tables go in `tables/SPLIT`, and its charts in `plots/SPLIT`, in each of the `plots` formats.
    """
    for file_format in plots:
        require_format(file_format)
    run = opened(run)
    if not run.is_as_saved:
        raise PriorlabError("a report describes a run as it was saved; load it without adjustments or other data")
    sections, results, notices = {}, None, run.record.notices
    decision = run.saved_decision(split)
    if decision:
        sections["Decision"] = decision_findings(decision)
    if run.labels.exist:
        results, notices = run.measure(split, run.config.evaluation, by_group=True)
        sections["Results"] = result_findings(results)
    sections["Weights and curves"] = learned_findings(run)
    lacking = []
    for title, job in _ANALYSES.items():
        folder = findings_folder(run, job, split)
        if has_manifest(folder, "findings"):
            sections[title] = Findings.read(folder)
        elif job == "audit" or run.labels.exist:
            lacking.append(job)
    earlier = _earlier_files(run.folder, split.lower())
    # A format that an earlier report had is drawn again, so that no two files of one chart differ.
    plots = sorted({*plots, *(file.suffix[1:] for file in earlier if file.parts[0] == "plots")})
    images: dict[str, str] = {}
    files: dict[Path, bytes] = {}
    for findings in (*sections.values(), gains_picture(results) if results else Findings()):
        images |= _add_files(files, findings, split.lower(), plots)
    loader = jinja2.PackageLoader("priorlab", "report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, finalize=_printable
    )
    template = environment.get_template("page.html")
    shown = run.config.model_dump(
        mode="json", include={"priors", "stages", "training", "evaluation", "seed", "likelihood"}
    )
    page = template.render(
        name=run.folder.resolve().name,
        results=results,
        decision=decision,
        provenance=run.record.provenance,
        names=SystemNames.of(run.model),
        weights=brief_weights_table(run.model, run.labels),
        documents=len(run.collection.corpus),
        sections=sections,
        images=images,
        lacking=lacking,
        examples=examples(run, results) if results else [],
        notices=notices,
        config=yaml.safe_dump(shown, sort_keys=False, allow_unicode=True),
        version=__version__,
    )
    write_own_files(run.folder, files | {Path("report.html"): page.encode()})
    for stale in earlier - files.keys():
        (run.folder / stale).unlink()
    return run.folder / "report.html"


def _earlier_files(run: Path, split: str) -> set[Path]:
    homes = (Path("tables", split), Path("plots", split))
    return {file for file in written_files(run) if file.parent in homes and (run / file).is_file()}


def _add_files(files: dict[Path, bytes], findings: Findings, split: str, formats: Sequence[str]) -> dict[str, str]:
    """Each chart's SVG comes back in base64."""
    images = {}
    for name, table in findings.tables.items():
        for file, content in table_files(table, name, with_text=name not in findings.charts).items():
            files[Path("tables", split, file)] = content
    for name, chart in findings.charts.items():
        drawn = {file_format: draw(findings.tables[name], chart, file_format) for file_format in {"svg", *formats}}
        images[name] = base64.b64encode(drawn["svg"]).decode()
        for file_format in formats:
            files[Path("plots", split, f"{name}.{file_format}")] = drawn[file_format]
    return images


def _printable(value: object) -> object:
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value

"""Run a paper's experiment: systems, seeds, rankers and test sets."""

import argparse
from pathlib import Path

from priorlab.cli.options import add_data, all_settings, configs_help
from priorlab.settings.config_files import shipped_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", action="append", required=True, metavar="FILE", help="a file, or a shipped config")
    add_data(parser)
    shipped = configs_help([name for name in shipped_configs() if name.startswith("table")])
    parser.epilog = f"{parser.epilog}\n\n{shipped}"
    parser.add_argument(
        "--training-data", metavar="SOURCE", help="on which the priors are trained; default: the data's own"
    )
    parser.add_argument("--out", required=True, metavar="FOLDER", help="for the tables; the same command resumes there")
    parser.add_argument("--overwrite", action="store_true", help="replace the tables of an earlier command")


def execute(options: argparse.Namespace) -> None:
    from priorlab.analysis.cells import Cells
    from priorlab.analysis.study import read_study
    from priorlab.analysis.study_tables import run_study
    from priorlab.report.plots import draw
    from priorlab.report.table_files import table_files
    from priorlab.report.terminal import show
    from priorlab.storage.atomic import atomic_folder, check_replaceable, claimed

    study, tables = (read_study(options.config, all_settings(options, "training_data")), Path(options.out) / "tables")
    check_replaceable(tables, options.overwrite, "findings.json")
    made = run_study(Cells(study, Path(options.out)))
    findings = made.findings
    with claimed(tables, options.overwrite, "findings.json"), atomic_folder(tables) as draft:
        findings.write(draft, config=study.model_dump(mode="json"))
        for name, table in findings.tables.items():
            for file, content in table_files(table, name).items():
                (draft / file).write_bytes(content)
        for name, latex in made.latex.items():
            (draft / f"{name}.tex").write_text(latex, encoding="utf-8")
        for name, chart in findings.charts.items():
            (draft / f"{name}.pdf").write_bytes(draw(findings.tables[name], chart, "pdf"))
    show(*findings.readable, "", f"Saved in {tables}.")

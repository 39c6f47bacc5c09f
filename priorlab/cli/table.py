"""Run the paper's Table 2: likelihoods, pruned and fused with priors, before and after re-ranking."""

import argparse
from pathlib import Path

from priorlab.cli.options import add_data, all_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", action="append", required=True, metavar="FILE", help="table2, table2-small or a file"
    )
    add_data(parser)
    parser.add_argument("--training-data", metavar="SOURCE", help="for the priors that the config trains first")
    parser.add_argument(
        "--out", required=True, metavar="FOLDER", help="for the tables; priors trained there are reused"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the tables of an earlier command")


def execute(options: argparse.Namespace) -> None:
    from priorlab.analysis.study import read_study, run_study
    from priorlab.report.table_files import table_files
    from priorlab.report.terminal import show
    from priorlab.storage.atomic import atomic_folder, check_replaceable, claimed

    study, tables = (read_study(options.config, all_settings(options, "training_data")), Path(options.out) / "tables")
    check_replaceable(tables, options.overwrite, "findings.json")
    findings = run_study(study, Path(options.out))
    with claimed(tables, options.overwrite, "findings.json"), atomic_folder(tables) as draft:
        findings.write(draft, config=study.model_dump(mode="json"))
        for name, table in findings.tables.items():
            for file, content in table_files(table, name).items():
                (draft / file).write_bytes(content)
    show(*findings.readable, "", f"Saved in {tables}.")

"""Write a run's HTML report, with its tables and plots."""

import argparse
from typing import Any

from priorlab.cli.options import add_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--split", default="test", metavar="NAME", help="default: test")
    parser.add_argument("--plots", nargs="+", default=["svg"], metavar="FORMAT", help="such as pdf png; default: svg")


def opened_for_report(options: argparse.Namespace) -> Any:
    from priorlab.report.plots import require_format
    from priorlab.runs.run import Run

    for file_format in options.plots:
        require_format(file_format)
    return Run.load(options.folder)


def show_and_report(trained: Any, options: argparse.Namespace, findings: Any = None) -> None:
    from priorlab.evaluate.summary import SystemNames
    from priorlab.report.page import write_report
    from priorlab.report.terminal import show, show_verbatim

    if findings:
        show(str(findings))
    if findings and (options.details or not findings.sentences):
        show(*map(SystemNames.of(trained.model).in_table, findings.readable), "")
    show_verbatim(f"Report: {write_report(trained, options.split, options.plots)}")


def execute(options: argparse.Namespace) -> None:
    show_and_report(opened_for_report(options), options)

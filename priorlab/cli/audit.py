"""Show what each prior favours, and whom it helps or hurts."""

import argparse

from priorlab.cli import report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    report.add_arguments(parser)
    parser.add_argument("--by", nargs="+", default=[], metavar="FIELD", help="of documents or queries, to group by")
    parser.add_argument("--against", metavar="SOURCE", help="another snapshot of the corpus, to measure drift")


def execute(options: argparse.Namespace) -> None:
    from priorlab.analysis.audit import audit

    trained = report.opened_for_report(options)
    report.show_and_report(trained, options, audit(trained, options.split, by=options.by, against=options.against))

"""Compare a run's posterior with its likelihood, and write both as TREC runs."""

import argparse

from priorlab.cli.compare import add_statistics
from priorlab.cli.options import add_run, given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--split", default="test", metavar="NAME", help="default: test")
    parser.add_argument("--baseline", metavar="OLD_RUN", help="compare with that run, on queries that fitted neither")
    add_statistics(parser)
    parser.add_argument("--unit", choices=("query", "user"), help="of significance; default: user, if queries have one")


def execute(options: argparse.Namespace) -> None:
    from priorlab.report.terminal import show
    from priorlab.runs.run import Run

    run, settings = Run.load(options.folder), given(options, "metrics", "test", "correction", "unit")
    if options.baseline:
        comparison = run.against(options.baseline, options.split, **settings)
        show(comparison.table(f"Results on {options.split}, against {options.baseline}"))
        return
    results = run.evaluate(options.split, **settings)
    show(*results.tables, "", results.verdict)

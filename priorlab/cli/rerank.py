"""Add the priors to a new run file from the same ranker."""

import argparse
from pathlib import Path

from priorlab.cli.options import add_out, add_serving, served


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving(parser)
    parser.add_argument("--run", required=True, metavar="RUN_FILE")
    parser.add_argument("--queries", metavar="FILE", help="their times, users and text; default: the collection's")
    add_out(parser, "FILE", "the new TREC run")


def execute(options: argparse.Namespace) -> None:
    from priorlab.data.trec.files import write_frames
    from priorlab.report.terminal import show
    from priorlab.storage.atomic import claimed

    with claimed(Path(options.out), options.overwrite):
        run = served(options)
        ranked = run.rerank(options.run, options.queries)
        fitted = run.fitted_among(ranked["query"], options.queries)
        write_frames(Path(options.out), ranked.iter_slices(1_000_000), "posterior", fitted)
    show(f"Wrote {len(ranked):,} lines for {ranked['query'].n_unique():,} queries to {options.out}.")

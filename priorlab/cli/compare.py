"""Evaluate run files as trec_eval does, and test each against the first."""

import argparse
import json

from priorlab.cli.options import given, takes_settings


def add_statistics(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--metrics", nargs="+", metavar="METRIC", help="such as nDCG@10 'AP(rel=2)' R@100")
    parser.add_argument("--test", choices=("t", "randomisation"), help="the paired test; default: t")
    parser.add_argument("--correction", choices=("holm", "bonferroni", "none"), help="default: holm")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN_FILE")
    parser.add_argument("--qrels", required=True, metavar="FILE")
    add_statistics(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, keyed by each file's name as typed")
    parser.add_argument("--per-query", action="store_true", help="add each query's values")
    takes_settings(
        parser, "Name columns with --columns.qrels.grade NAME and the like, and spellings with --reading.KEY VALUE."
    )


def execute(options: argparse.Namespace) -> None:
    from priorlab.core.table import Table
    from priorlab.data.source import Source
    from priorlab.metrics.run_files import compare
    from priorlab.report.terminal import show

    source = Source.parse(options.settings)
    statistics = given(options, "metrics", "test", "correction")
    comparison = compare(options.qrels, options.runs, **statistics, columns=source.columns, reading=source.reading)
    if not options.json:
        per_query = comparison.per_query().to_dicts() if options.per_query else []
        show(Table("Each query", per_query), comparison.table())
        return
    document = comparison.to_dict()
    for system, values in comparison.values.items() if options.per_query else ():
        document[system]["per_query"] = {
            m: dict(zip(comparison.query_ids, v.tolist(), strict=True)) for m, v in values.items()
        }
    print(json.dumps(document, indent=2))

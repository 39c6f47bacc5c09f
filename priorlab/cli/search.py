"""Answer a query with a run.

With no query it recommends to --user, and with neither it lists the documents with the highest priors.
"""

import argparse
import json
import textwrap

from priorlab.cli.options import add_serving, served


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving(parser)
    parser.add_argument("query", nargs="*", help="one or more queries, each in quotes")
    parser.add_argument("-k", "--k", type=int, default=10, help="the most results to show; default: 10")
    parser.add_argument("--user", help="who is asking")
    parser.add_argument("--time", help="when; only older documents, links and interactions count")
    parser.add_argument("--whole-corpus", action="store_true", default=None, help="let priors lift any document")
    parser.add_argument("--explain", action="store_true", help="show each term of the score")
    parser.add_argument("--json", action="store_true", help="print one JSON object a result, with its whole text")


def execute(options: argparse.Namespace) -> None:
    from priorlab.core.table import Table
    from priorlab.report.terminal import show

    asked = {"user": options.user, "time": options.time, "explain": options.explain, "text": True}
    hits = served(options, options.whole_corpus).search(options.query or None, options.k, **asked)
    if options.json:
        for hit in hits.iter_rows(named=True):
            print(json.dumps(hit))  # in ASCII, so that no control character reaches a terminal
        return
    for number, query in enumerate(options.query or ["No query"]):
        found = hits.filter(query=number).drop("query").to_dicts()
        rows = [
            {"rank": hit["rank"], **hit, "text": textwrap.shorten(hit["text"][:200], 60, placeholder="…")}
            for hit in found
        ]
        show(Table(query, rows) if rows else f"{query}: no results")

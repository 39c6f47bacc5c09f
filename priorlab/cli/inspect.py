"""Show what priorlab reads from your data, and which priors it supports."""

import argparse

from priorlab.cli.options import add_data, all_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", action="append", default=[], metavar="FILE", help="take the files and columns from it"
    )
    add_data(parser)


def execute(options: argparse.Namespace) -> None:
    from priorlab.build.recipe import recipe, unused_fields
    from priorlab.build.sources import open_layers
    from priorlab.core.table import Table
    from priorlab.data.summary import summarise
    from priorlab.report.terminal import show

    collection = open_layers(options.config, all_settings(options))
    choices = [
        {"prior": c.prior, "supported": "yes" if c.is_supported else "no", "why": c.reason} for c in recipe(collection)
    ]
    tables = summarise(collection)
    if len(collection.clicks):
        from priorlab.evaluate.clicks import examination_table
        from priorlab.labels.clicks import ClickLabels

        labels = ClickLabels()
        labels.bind(collection)
        tables.append(examination_table(labels.examination))
    show(*tables, Table("The default recipe", choices, unused_fields(collection)))

"""Show what is read from your files, and which priors they support."""

import argparse
from pathlib import Path
from typing import Any

from priorlab.cli.options import Several, add_data, all_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", action="append", default=[], metavar="FILE", help="take the files and columns from it"
    )
    add_data(parser)
    parser.add_argument(
        "--likelihood", action=Several, metavar="RUN_FILE", help="your ranker's results, to check against the data"
    )


def execute(options: argparse.Namespace) -> None:
    from priorlab.core.registry import BUILT_IN
    from priorlab.data.file_summary import formats_table, run_file_table
    from priorlab.data.ingest.load import files_of, open_source
    from priorlab.report.terminal import show
    from priorlab.settings.file_paths import beside_data
    from priorlab.settings.sources import source_of

    source, run_file = source_of(options.config, all_settings(options)), None
    if options.likelihood and options.likelihood not in BUILT_IN["likelihood"]:
        run_file = Path(beside_data({"type": "run_file", "path": options.likelihood}, source)["path"]).expanduser()
    files = files_of(source)
    collection = open_source(source) if files or source.data or not run_file else None
    tables = _described(collection, "fields" in options.config) if collection else []
    if run_file:
        files.append(("run", run_file))
        tables.append(run_file_table(run_file, source, collection))
    show(formats_table(files, source), *tables)


def _described(collection: Any, uses_fields: bool) -> list[Any]:
    from priorlab.core.console import notice
    from priorlab.core.table import Table
    from priorlab.data.summary import summarise
    from priorlab.labels.choice import open_labels
    from priorlab.settings.recipe import recipe, unused_fields

    if len(collection.corpus) and not collection.corpus.words.any():
        notice(
            "every document's text is empty; if the corpus has text, name its column with --columns.corpus.text NAME"
        )
    if len(collection.queries) and not any(collection.queries.texts):
        notice("every query's text is empty; if they have text, name its column with --columns.queries.text NAME")
    labels = open_labels(None, collection)
    choices = [
        {"prior": c.prior, "supported": "yes" if c.is_supported else "no", "why": c.reason} for c in recipe(labels)
    ]
    tables = [*summarise(collection), *labels.tables()]
    return [*tables, Table("The default recipe", choices, [] if uses_fields else unused_fields(collection))]

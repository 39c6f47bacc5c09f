"""Write the composed prior for OpenSearch, PyTerrier or as a table. A score store may stand in for the run."""

import argparse
import json
from pathlib import Path

from priorlab.cli.options import add_out, add_serving, given, served
from priorlab.core.errors import PriorlabError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving(parser)
    parser.add_argument("--to", required=True, choices=("opensearch", "pyterrier", "parquet"))
    add_out(parser, "PATH", "a folder, or for parquet a file; default: under RUN/export", required=False)
    engine = parser.add_argument_group("OpenSearch")
    engine.add_argument("--url", help="send to this server, in place of writing a bulk file")
    engine.add_argument("--index", help="whose _ids are the corpus's ids")
    engine.add_argument("--field", help="the rank_feature's name; default: prior")
    engine.add_argument("--text-field", metavar="FIELD", help="the field that queries match; default: text")
    engine.add_argument(
        "--documents",
        action="store_true",
        help="add missing documents, with text and dates; create the index if need be",
    )
    engine.add_argument(
        "--since", metavar="FOLDER", help="an earlier export; the bulk file then holds only the changes"
    )


def execute(options: argparse.Namespace) -> None:
    from priorlab.exporters.dispatch import export
    from priorlab.report.terminal import show
    from priorlab.storage.manifest import has_manifest

    is_store = has_manifest(Path(options.folder), "store")
    if is_store and (options.as_of or options.weight or options.data or not options.out or options.to == "opensearch"):
        raise PriorlabError(
            "a store exports to pyterrier or parquet with --out, and without --as-of, --weight or --data"
        )
    source = options.folder if is_store else served(options)
    default = Path(options.folder) / "export" / ("prior.parquet" if options.to == "parquet" else options.to)
    out = options.out or (None if options.url else default)
    asked = given(options, "overwrite", "url", "index", "field", "text_field", "documents", "since")
    done = export(source, options.to, out, **asked)
    moment = f", as of {done.as_of}" if done.as_of else ""
    show(f"Wrote {done.written:,} of {done.documents:,} documents' priors to {options.index or out}{moment}.")
    if done.feature:
        show(f"Mapping: {json.dumps(done.feature.mapping(False))}", f"Query: {json.dumps(done.query('YOUR QUERY'))}")

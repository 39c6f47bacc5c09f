"""Write the priors as a bundle or a table, or into your engine.

A score store may stand in for the run.
"""

import argparse
from pathlib import Path

from priorlab.cli.options import add_out, add_serving, add_skip_stages, served, takes_settings
from priorlab.core.errors import PriorlabError
from priorlab.core.registry import BUILT_IN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving(parser)
    parser.add_argument(
        "--to", required=True, metavar="NAME", help=f"{', '.join(BUILT_IN['exporter'])}, or your own MODULE:CLASS"
    )
    add_out(parser, "PATH", "a folder, or for csv and parquet a file; default: under RUN/export", required=False)
    add_skip_stages(parser)
    engine = parser.add_argument_group("OpenSearch")
    parser.add_argument("--url", help="of PostgreSQL, or of OpenSearch in place of a bulk file")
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
    takes_settings(
        parser,
        "Any other setting of the exporter is an option too: --KEY VALUE. For postgres: --table, --source, "
        "--id-column, --column, --search (text, cosine, l2 or inner) and --depth.",
    )


def execute(options: argparse.Namespace) -> None:
    from priorlab.exporters.dispatch import export, open_exporter
    from priorlab.report.terminal import show, show_verbatim
    from priorlab.storage import ownership
    from priorlab.storage.manifest import has_manifest

    names = ["url", "index", "field", "text_field", "documents", "since"]
    settings = {name: getattr(options, name) for name in names if getattr(options, name)}
    exporter = open_exporter(options.to, settings | options.settings)
    out = options.out
    if has_manifest(Path(options.folder), "store"):
        is_on_newer_data = options.data or options.corpus or options.add
        if options.as_of or options.weight or is_on_newer_data or (exporter.needs_out and not out):
            raise PriorlabError("a store is exported with --out, and without --as-of, --weight or --data")
        source = options.folder
    else:
        source = served(options)
        if exporter.needs_out and not out:
            out = Path(options.folder) / "export" / exporter.default_name
    done = export(source, exporter, out, overwrite=options.overwrite, skip_stages=options.skip_stages == "true")
    if not options.out and out and out.is_file():
        ownership.record(Path(options.folder), [out.relative_to(options.folder)])
    moment = f", as of {done.as_of}" if done.as_of else ""
    place = options.index or out or exporter.place
    show(f"Wrote {done.written:,} of {done.documents:,} documents' priors to {place}{moment}.")
    if done.needs:
        show(str(done.needs))
    show_verbatim(*done.instructions())

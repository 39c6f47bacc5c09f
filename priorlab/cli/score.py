"""Score a whole corpus with a prior, into a store.

It resumes after a kill, and later scores only new or edited text.
"""

import argparse
from pathlib import Path

from priorlab.cli.options import add_data, add_out, add_skip_stages, all_settings, given
from priorlab.core.errors import PriorlabError
from priorlab.settings.config_files import merged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="RUN", help="a run: its one prior, or the weighted sum of several")
    about = "one of RUN's priors; or a saved prior's folder, a QualT5 checkpoint, or a QualCache or table to import"
    parser.add_argument("--prior", metavar="MODEL", help=f"{about}. QualT5's settings are --prior.KEY VALUE")
    add_data(parser)
    add_out(parser, "STORE", "the store's folder")
    parser.add_argument("--as-of", metavar="TIME", help="the moment at which a prior that depends on time stands")
    add_skip_stages(parser)
    parser.add_argument("--accept-changes", action="store_true", help="go on though the new data is not like the run's")
    parser.add_argument("--scale", help="what imported scores are, such as log-probability")
    parser.add_argument("--workers", type=int, help="score on this many Ray workers")
    parser.add_argument("--ray-address", metavar="ADDRESS", help="of your Ray cluster; default: a local one")


def execute(options: argparse.Namespace) -> None:
    from priorlab.report.terminal import show
    from priorlab.scoring.corpus import score
    from priorlab.settings.sources import open_layers
    from priorlab.storage.manifest import read_manifest

    settings, prior = all_settings(options), options.folder or options.prior
    if options.folder and options.prior:
        prior = Path(options.folder) / "priors" / options.prior
        if not prior.is_dir():
            raise PriorlabError(f"{options.folder} has no prior '{options.prior}'")
        settings = settings or {"data": Path(options.folder) / "collection"}
    elif options.folder and not Path(options.folder).exists() and not Path(f"{options.folder}.unfinished").exists():
        raise PriorlabError(f"{options.folder}: no such run; name a model with --prior")
    if options.folder and settings:  # new data is read as the run's was
        config = read_manifest(Path(options.folder), "run")["config"]
        settings = merged({key: config[key] for key in ("columns", "reading")}, settings)
    if "prior" in settings:
        model = {"model": str(prior)} if prior else {}
        prior = {"type": "qualt5", **model, **settings.pop("prior")}
    if not prior:
        raise PriorlabError("give a RUN, or --prior MODEL")
    asked = given(options, "out", "as_of", "scale", "workers", "ray_address", "overwrite", "accept_changes")
    asked["skip_stages"] = options.skip_stages == "true"
    store = score(prior, open_layers([], settings) if settings else None, **asked)
    show(f"{options.out} holds {len(store.ids):,} scores (scale: {store.scale}).")

"""Show how much disk the cache takes, or clear it.

No saved run needs the cache.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", nargs="*", metavar="KIND", help="delete these kinds, or with none named all of it")


def execute(options: argparse.Namespace) -> None:
    from priorlab.core.table import Table
    from priorlab.report.terminal import show
    from priorlab.storage.cache import cache_home
    from priorlab.storage.cache_usage import clear, sizes

    if options.clear is not None:
        show(f"Freed {clear(options.clear) / 1e6:,.1f} MB.")
    held = sizes()
    rows = [{"kind": kind, "MB": round(size / 1e6, 1)} for kind, size in held.items()]
    if rows:
        show(Table("Cache", rows))
    show(f"{sum(held.values()) / 1e6:,.1f} MB in {cache_home()}")

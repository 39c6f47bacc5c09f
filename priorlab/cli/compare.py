"""Put runs and run files in one table, with significance tests.

Run files are measured as trec_eval does. Runs that differ only in their seed are one system.
"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorlab.cli.options import given, takes_settings
from priorlab.core.errors import PriorlabError

if TYPE_CHECKING:
    from priorlab.metrics.comparison import Comparison


def add_statistics(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--metrics", nargs="+", metavar="METRIC", help="such as nDCG@10 'AP(rel=2)' R@100")
    parser.add_argument("--test", choices=("t", "randomisation"), help="the paired test; default: t")
    parser.add_argument("--correction", choices=("holm", "bonferroni", "none"), help="default: holm")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run file, or a run's folder")
    parser.add_argument("--qrels", metavar="FILE", help="default: the judgments of the runs")
    parser.add_argument(
        "--queries", metavar="FILE", help="ids and texts, to join files that name queries by their text"
    )
    parser.add_argument("--split", metavar="NAME", help="on which runs are evaluated; default: test")
    parser.add_argument("--baseline", metavar="SYSTEM", help="test against this one, in place of the first")
    add_statistics(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, keyed by each system's name")
    parser.add_argument("--per-query", action="store_true", help="add each query's values")
    parser.add_argument("--latex", metavar="FILE", help="also write a table for a paper")
    parser.add_argument(
        "--plot", metavar="FILE", help="also draw the gains with their intervals, as .pdf, .svg or .png"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace those files")
    takes_settings(
        parser,
        "Name columns with --columns.qrels.grade NAME and the like, and formats with --reading.KEY VALUE. "
        "--wandb.project NAME logs the table.",
    )


def execute(options: argparse.Namespace) -> None:
    from priorlab.core.console import notice
    from priorlab.core.table import Table
    from priorlab.data.source import Source
    from priorlab.report.terminal import show
    from priorlab.runs.compare import compare
    from priorlab.storage.atomic import atomic_file, check_replaceable, claimed

    wandb = _wandb_settings(options.settings.pop("wandb", None))
    source = Source.parse(options.settings)
    for path in filter(None, (options.latex, options.plot)):
        check_replaceable(Path(path), options.overwrite)
    if options.plot and Path(options.plot).suffix.lower() not in (".pdf", ".svg", ".png"):
        raise PriorlabError("--plot takes a .pdf, .svg or .png file")
    asked = given(options, "metrics", "test", "correction", "split", "baseline", "queries")
    comparison = compare(options.qrels, options.runs, **asked, columns=source.columns, reading=source.reading)
    if options.latex:
        with claimed(Path(options.latex), options.overwrite), atomic_file(Path(options.latex)) as draft:
            draft.write_text(comparison.to_latex(), encoding="utf-8")
    if options.plot:
        Path(options.plot).parent.mkdir(parents=True, exist_ok=True)
        comparison.plot(options.plot)
    if wandb:
        _log(comparison, wandb, options.runs)
    if options.json:
        for caveat in comparison.caveats:
            notice(caveat)
        print(json.dumps(_as_json(comparison, options.per_query), indent=2))
        return
    if options.per_query:
        show(Table("Each query", comparison.per_query().to_dicts()))
    show(comparison.table())


def _as_json(comparison: "Comparison", per_query: bool) -> dict[str, Any]:
    document = comparison.to_dict()
    if per_query:
        for system, values in comparison.values.items():
            document[system]["per_query"] = {
                metric: dict(zip(comparison.query_ids, by_query.tolist(), strict=True))
                for metric, by_query in values.items()
            }
    return document


def _wandb_settings(given: Any) -> Any:
    if given is None:
        return None
    from priorlab.core.errors import under_key
    from priorlab.settings.sections import Wandb

    with under_key("wandb"):
        return Wandb.parse(given).named_after("compare")


def _log(comparison: "Comparison", wandb: Any, runs: list[str]) -> None:
    from priorlab.runs.tracking import tracker_of

    with tracker_of(Path(), wandb, "compare", {"runs": runs}, Path(runs[0]).parent) as tracker:
        tracker.table("comparison", comparison.table())

"""Say whether the priors beat the ranker alone, or an older run.

With --baseline or criteria, the exit status is 3 for a run that fails them.
A log of --clicks with a `team` column is a live test: the status is 0 if the new side has won, and otherwise 3.
"""

import argparse
import shlex
from pathlib import Path
from typing import Any

from priorlab.cli.compare import add_statistics
from priorlab.cli.options import FAILS, Several, add_data, add_run, all_settings, given, takes_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--split", default="test", metavar="NAME", help="default: test")
    parser.add_argument("--baseline", metavar="OLD_RUN", help="compare with that run, on queries that fitted neither")
    parser.add_argument("--config", metavar="FILE", help="take its criteria, which win over the run's own")
    add_statistics(parser)
    parser.add_argument("--unit", choices=("query", "user"), help="of significance; default: user, if queries have one")
    add_data(parser)
    parser.add_argument("--likelihood", "--run", metavar="RUN_FILE", action=Several, help="your ranker's newer hits")
    parser.add_argument("--accept-changes", action="store_true", help="go on though the new data is not like the run's")
    takes_settings(
        parser, "Data that is not named stays the run's own. Criteria are options too: --criteria.KEY VALUE."
    )


def execute(options: argparse.Namespace) -> int:
    from priorlab.report.terminal import show, show_verbatim
    from priorlab.runs.run import Run

    files, settings = all_settings(options), given(options, "metrics", "test", "correction", "unit")
    if options.clicks and (status := _live_test(options, files)) is not None:
        return status
    _forget_team(files)
    criteria = _criteria(options.config, files.pop("criteria", {}))
    run = Run.load(options.folder)
    if files or options.likelihood:
        run = run.on(likelihood=options.likelihood, accept_changes=options.accept_changes, **files)
    if options.baseline:
        against = run.decide(options.baseline, options.split, criteria=criteria, **settings)
        show(against.verdict, *(against.tables if options.details else []))
        return 0 if against.passes else FAILS

    results = run.evaluate(options.split, **settings)
    decision = (
        run.decide(None, options.split, criteria=criteria, **settings) if criteria or run.config.criteria else None
    )
    if decision:
        show(decision.verdict, "")
    show(str(results))
    if options.details:
        show(*map(results.names.in_table, results.tables), *(decision.tables[-1:] if decision else []), "")
    if decision and not decision.passes:
        return FAILS
    show_verbatim(_next_step(run, results, options))
    return 0


def _next_step(run: Any, results: Any, options: argparse.Namespace) -> str:
    if run.newer:
        return f"Saved in {run.results_folder(options.split)}."
    gain, pipeline, folder = results.comparison.gain, run.model.posterior, shlex.quote(options.folder)
    if gain.mean > 0 and gain.p < 0.05 and len(pipeline.additive) == len(pipeline.later):
        return f"Next: priorlab export {folder} --to bundle --out bundle"
    return f"Next: priorlab report {folder}" + (
        "" if options.split == "test" else f" --split {shlex.quote(options.split)}"
    )


def _live_test(options: argparse.Namespace, files: dict[str, Any]) -> int | None:
    """The exit status, or None if the log is not of a live test. The run gives only the way to read its logs."""
    from priorlab.core.console import notice
    from priorlab.data.ingest.logs.teams import is_live_test
    from priorlab.evaluate.live import live_test, log_readers
    from priorlab.report.terminal import show
    from priorlab.runs.folder import read_record
    from priorlab.settings.config_files import merged

    named = {key: files[key] for key in ("columns", "reading") if key in files}
    read_as: Any = merged(read_record(Path(options.folder).expanduser()).config.read_as, named)
    if not is_live_test(log_readers(files["clicks"], **read_as)):
        return None
    unused = [key for key in files if key not in ("clicks", *named)]
    unused += given(options, "baseline", "config", "likelihood", "metrics", "test", "correction", "unit")
    if unused:
        notice(
            f"a live test needs only its log, and does not use --{', --'.join(unused)}. "
            "For an estimate from the run's model, pass --columns.clicks.team null"
        )
    result = live_test(files["clicks"], **read_as)
    show(result.verdict, *(result.tables if options.details else []))
    return 0 if result.winner == "new" else FAILS


def _forget_team(files: dict[str, Any]) -> None:
    """Any name given for the log's columns takes the place of all the run's own, which the team's alone must not."""
    columns = files.get("columns")
    if isinstance(columns, dict) and columns.get("clicks") == {"team": None}:
        del columns["clicks"]


def _criteria(config: str | None, options: Any) -> dict[str, Any]:
    from priorlab.core.errors import PriorlabError
    from priorlab.settings.config_files import merged, read_layer

    in_config = read_layer(config).values.get("criteria") if config else {}
    if not isinstance(in_config, dict) or not isinstance(options, dict):
        raise PriorlabError(f"{config or '--criteria'} gives no criteria, such as criteria: {{least_gain: 0.01}}")
    return merged(in_config, options)

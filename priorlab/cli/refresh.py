"""Train a run again on newer data, and say whether to promote it.

The exit status is 0 to promote it, 3 to keep the old run, and 2 for an error, such as data that has changed its units.
"""

import argparse

from priorlab.cli.options import FAILS, Several, add_data, add_out, add_run, all_settings, given, takes_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_data(parser)
    parser.add_argument(
        "--likelihood", metavar="RUN_FILE", action=Several, help="your ranker's scores for the new queries"
    )
    parser.add_argument("--margin", type=float, help="the largest loss that may not be ruled out; default: 0.01")
    parser.add_argument("--accept-changes", action="store_true", help="go on though a field's units or values changed")
    add_out(parser, "NEW_RUN", "the new run's folder")
    takes_settings(parser, "Any config key is an option too. A file that is not named is read again where it was.")


def execute(options: argparse.Namespace) -> int:
    from priorlab.jobs.refresh import refresh
    from priorlab.report.terminal import show

    flags = given(options, "margin", "accept_changes", "overwrite", "trust_code")
    done = refresh(options.folder, options.out, **flags, **all_settings(options, "likelihood"))
    show(done.verdict)
    if done.decision and options.details:
        show(*done.decision.tables)
    return 0 if done.should_promote else FAILS

"""Find out which prior does the work, and sweep its weight."""

import argparse

from priorlab.cli import report
from priorlab.cli.options import given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    report.add_arguments(parser)
    parser.add_argument("--metric", help="default: the run's first")
    parser.add_argument("--prior", metavar="NAME", help="sweep this weight only")
    parser.add_argument("--gamma", action="store_true", help="sweep the paper's raw γ in place of λ")
    parser.add_argument("--span", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the weights to sweep")
    parser.add_argument("--points", type=int, help="on each curve; default: 41")
    parser.add_argument("--grid", nargs=2, metavar="NAME", help="two priors; default: those of largest λ")
    parser.add_argument("--stage", metavar="NAME", help="the fusion to study; default: the first")
    parser.add_argument("--margin", type=float, help="of the equivalence test for pruning; default: 0.01")
    parser.add_argument("--budget", type=float, metavar="CALLS", help="re-ranker calls a query")


def execute(options: argparse.Namespace) -> None:
    from priorlab.analysis.ablation import ablate

    trained = report.opened_for_report(options)
    asked = given(options, "metric", "prior", "gamma", "span", "points", "grid", "stage", "margin", "budget")
    report.show_and_report(trained, options, ablate(trained, options.split, **asked))

"""Fit priors and their weights, and save them as a run.

Without a config, it picks the priors that the data supports.
"""

import argparse
import shlex

from priorlab.cli.options import Several, add_data, add_out, all_settings, configs_help, takes_settings
from priorlab.settings.config_files import shipped_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a YAML file, or a shipped config; may be repeated, and later ones win"
    parser.add_argument("--config", action="append", default=[], metavar="FILE", help=about)
    add_data(parser)
    parser.add_argument(
        "--likelihood", metavar="NAME", action=Several, help="bm25 (the default), dense, splade, hybrid, or a run file"
    )
    parser.add_argument("--priors", metavar="A,B", help="built-in priors, in place of the default recipe")
    for role in ("train", "dev", "test"):
        parser.add_argument(f"--{role}-split", metavar="NAME", help=f"the split that plays {role}")
    parser.add_argument(
        "--from", dest="from_run", metavar="RUN", help="take that run's priors, and fit only λ and stages"
    )
    add_out(parser, "RUN", "the run's folder; {hash} in it stands for a hash of the settings")
    parser.add_argument("--old-exports", choices=("keep", "delete"), help="those in the run that --overwrite replaces")
    settings = "Any config key is an option too: --seed 1, --training.loss pairwise, --wandb.project NAME."
    shipped = configs_help([name for name in shipped_configs() if not name.startswith("table")])
    takes_settings(parser, f"{settings}\n\n{shipped}")


def execute(options: argparse.Namespace) -> None:
    from priorlab.evaluate.weights_table import brief_weights_table
    from priorlab.jobs.train import train_with
    from priorlab.report.terminal import line_width, show, show_verbatim
    from priorlab.settings.config_files import Layer

    settings = all_settings(options, "likelihood", "priors", "train_split", "dev_split", "test_split")
    trained = train_with(
        [Layer(settings)], options.out, options.config, options.from_run, options.overwrite, None, options.old_exports
    )
    if options.details:
        show(trained.weights_table())
    elif (table := brief_weights_table(trained.model, trained.labels)).rows:
        show("")
        show_verbatim(*table.as_text(line_width()).splitlines())
    saved = f"Saved in {trained.folder}."
    if trained.labels.exist:
        saved += f" Next: priorlab evaluate {shlex.quote(str(trained.folder))}"
        if not trained.can_measure("test"):
            saved += " --split dev"
    show_verbatim(saved)

"""The settings that `train --from` takes over from an earlier run."""

from pathlib import Path

from priorlab.core.component import build
from priorlab.likelihoods.base import Likelihood
from priorlab.runs.folder import read_settings
from priorlab.settings.config_files import Layer

_NEW_COLLECTION = {"data", "corpus", "triples"}
_PARTS = {"add", "queries", "qrels", "links", "interactions", "clicks"}


def inherited(run: Path, overridden: set[str]) -> Layer:
    """The run's priors, frozen, and as much of its data and settings as the overridden keys leave standing."""
    config = read_settings(run)
    config["priors"] = {
        name: {"type": "saved", "path": str(run.resolve() / "priors" / name)} for name in config["priors"]
    }
    del config["wandb"]
    if "likelihood" in overridden:  # which may be another ranker's file
        config["likelihood"].pop("lower_is_better", None)
    if overridden & _NEW_COLLECTION:
        kept = ["priors", "stages", "evaluation", "seed"]
        if not build(config["likelihood"], Likelihood).is_tied_to_data:
            kept.append("likelihood")
        return Layer({key: config[key] for key in kept}, is_saved=True)
    if overridden & _PARTS:  # the other files are read again from where they were
        return Layer(config, is_saved=True)
    settings = {key: value for key, value in config.items() if key not in _NEW_COLLECTION | _PARTS}
    settings["data"] = run / "collection"
    if config["triples"]:
        settings["train_split"] = "train"
    return Layer(settings, is_saved=True)

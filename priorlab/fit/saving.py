"""Priors and λ that were fitted under the user's own Trainer, as a run."""

from pathlib import Path
from typing import Any

from priorlab.fit.experiment import Experiment
from priorlab.labels.splits import Partition
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.model import Model
from priorlab.priors.conformance import check_own_priors
from priorlab.priors.prior_set import PriorSet
from priorlab.runs.folder import Record, write_priors, write_run
from priorlab.runs.old_exports import require_fate
from priorlab.runs.run import Run
from priorlab.settings.config import Config
from priorlab.storage.atomic import atomic_folder, claimed


def save_fitted(
    experiment: Experiment,
    partition: Partition,
    priors: PriorSet,
    fuse: Fuse,
    notices: list[str],
    out: Path,
    overwrite: bool,
) -> Run:
    fitted_with = next((dict(prior.fitted_with) for prior in priors.priors.values() if prior.fitted_with), {})
    check_own_priors(priors.priors, experiment.collection)
    posterior = experiment.pipeline.with_stages({"fuse": fuse})
    model = Model(priors, posterior, posterior.without_priors(), partition)
    record = Record(_config(experiment, priors, fuse, fitted_with), experiment.labels.spec(), notices, fitted_with)
    out = out.expanduser()
    with claimed(out, overwrite, "run.json"), atomic_folder(out) as draft:
        require_fate(out, None)
        write_priors(draft, priors.priors)
        write_run(draft, record.config.wandb.named_after(out.name), record, experiment.source, [model])
    return Run.load(out, trust_code=True)


def _config(experiment: Experiment, priors: PriorSet, fuse: Fuse, fitted_with: dict[str, Any]) -> Config:
    settings = experiment.config.model_dump(mode="json")
    settings["priors"] = {name: prior.spec() for name, prior in priors.priors.items()}
    for name, prior in priors.priors.items():
        if prior.loaded_from and not prior.fitted_with:  # so that repeating the run does not train it
            settings["priors"][name] = {"type": "saved", "path": str(prior.loaded_from)}
    fuse.pin(curve=settings["stages"]["fuse"]["curve"])
    settings["stages"]["fuse"] = fuse.spec()
    settings["training"] |= {key: value for key, value in fitted_with.items() if key in settings["training"]}
    if (fitted_with.get("max_epochs") or 0) > 0:
        settings["training"]["epochs"] = fitted_with["max_epochs"]
    return Config.parse(settings)

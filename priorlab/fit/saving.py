"""Write a fitted experiment as a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from priorlab.core.console import collect_notices
from priorlab.data.collection import Collection
from priorlab.fit.datamodule import CandidateDataModule
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.model import Model, model_folder
from priorlab.priors.base import Prior
from priorlab.priors.conformance import check_own_priors
from priorlab.runs.run import Run
from priorlab.settings.config import Config
from priorlab.settings.file_paths import keep_run_files
from priorlab.storage.atomic import atomic_folder, check_replaceable, copy_folder, sole_writer
from priorlab.storage.manifest import write_manifest


def write_run(
    folder: Path,
    name: str,
    config: Config,
    source: Collection,
    models: Sequence[Model],
    notices: list[str],
    fitted_with: dict[str, Any],
) -> None:
    """All but the priors, which are saved as soon as they are trained. The first model is the one that is served."""
    for number, model in enumerate(models):
        model.save(model_folder(folder, number), folder)
    copy_folder(source.folder, folder / "collection")
    settings = config.model_dump(mode="json")
    settings["stages"].setdefault("fuse", False)  # or repeating the run would bring the default one back
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    (folder / "config.yaml").write_text(text, encoding="utf-8")
    settings["wandb"] = config.wandb.named_after(name).model_dump()
    content = {"config": keep_run_files(settings, folder), "folds": len(models) - 1, "notices": notices}
    content["fitted_with"] = fitted_with
    write_manifest(folder, "run", content)


def save_fitted(
    data: CandidateDataModule, priors: Mapping[str, Prior], fuse: Fuse, found: list[str], out: Path, overwrite: bool
) -> Run:
    """The run of priors and λ that were fitted under the user's own Trainer."""
    experiment = data.experiment
    settings = experiment.config.model_dump(mode="json")
    settings["priors"] = {name: prior.spec() for name, prior in priors.items()}
    fuse.pin(curve=settings["stages"]["fuse"]["curve"])
    settings["stages"]["fuse"] = fuse.spec()
    settings["training"] |= {key: value for key, value in data.fitted_with.items() if key in settings["training"]}
    if (data.fitted_with.get("max_epochs") or 0) > 0:
        settings["training"]["epochs"] = data.fitted_with["max_epochs"]
    config = Config.parse(settings)
    posterior = experiment.pipeline.with_stages({"fuse": fuse})
    model = Model(data.attach(priors), posterior, posterior.without_priors(), data.partition)
    with collect_notices() as notices:
        check_own_priors(priors, experiment.collection)
    with sole_writer(out):
        check_replaceable(out, overwrite, "run.json")
        with atomic_folder(out) as draft:
            for name, prior in priors.items():
                prior.save(draft / "priors" / name)
            notices = [*data.notices, *found, *notices]
            write_run(draft, out.name, config, experiment.source, [model], notices, data.fitted_with)
    return Run.load(out, trust_code=True)

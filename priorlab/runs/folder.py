"""A run's folder: the one writer, and the one reader."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.inference.hardware import for_this_machine
from priorlab.labels.splits import Partition, PlanKind
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.model import Model
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import Prior, load_checked_prior
from priorlab.priors.prior_set import PriorSet
from priorlab.runs.provenance import provenance
from priorlab.settings.config import Config
from priorlab.settings.file_paths import find_run_files, keep_run_files, map_run_files
from priorlab.settings.sections import Wandb
from priorlab.storage.atomic import copy_folder
from priorlab.storage.digest import file_digest
from priorlab.storage.manifest import has_manifest, read_manifest, write_manifest


@dataclass(frozen=True)
class Record:
    """What `run.json` holds."""

    config: Config
    labels: dict[str, Any]  # the spec of those that it was trained on, which the config may leave to the data
    notices: list[str]
    fitted_with: dict[str, Any]  # the user's own Trainer, or what they added to ours
    plan: PlanKind = "splits"
    measured_models: int = 0  # which lie in folds/, beside the served one
    provenance: dict[str, str] = field(default_factory=dict)  # which is found when it is written


def model_folder(run: Path, number: int) -> Path:
    """Model 0 is the one that is served; the others are the folds'."""
    return run / "folds" / str(number) if number else run


def write_priors(folder: Path, priors: Mapping[str, Prior]) -> None:
    for name, prior in priors.items():
        prior.save(folder / "priors" / name)


def write_run(folder: Path, wandb: Wandb, record: Record, source: Collection, models: Sequence[Model]) -> None:
    """All but the priors, which `write_priors` saves as soon as they are trained. `wandb` is its own row."""
    for number, model in enumerate(models):
        state = {"priors": model.priors.names, "posterior": model.posterior.state(), "baseline": model.baseline.state()}
        state = keep_run_files(state, folder) | {"partition": model.partition.state()}
        write_manifest(model_folder(folder, number), "pipeline", state)
    copy_folder(source.folder, folder / "collection")

    settings = record.config.model_dump(mode="json")
    settings["stages"].setdefault("fuse", False)  # or repeating the run would bring the default one back
    (folder / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), encoding="utf-8")
    settings["wandb"] = wandb.model_dump()
    specs = keep_run_files({"config": settings, "labels": record.labels}, folder)
    about: dict[str, Any] = {"plan": record.plan, "folds": record.measured_models}
    about |= {"notices": record.notices, "fitted_with": record.fitted_with}
    write_manifest(folder, "run", specs | about | {"provenance": provenance(source)})


def read_settings(folder: Path) -> dict[str, Any]:
    """A run's config as plain values, with its run files found, from which another may start."""
    return _read(folder, "run", folder)["config"]


def read_record(folder: Path) -> Record:
    saved = _read(folder, "run", folder)
    map_run_files(saved["config"], _if_whole)
    stages = {name: spec for name, spec in saved["config"]["stages"].items() if spec}
    config = Config.parse(saved["config"] | {"stages": stages})
    about = [saved[key] for key in ("labels", "notices", "fitted_with", "plan", "folds", "provenance")]
    return Record(config, *about)


def _if_whole(path: str) -> str:
    """A run's copy of a run file lies in a folder that is named for its content."""
    if not Path(path).is_file() or file_digest(Path(path))[:16] != Path(path).parent.name:
        raise PriorlabError(f"the run is damaged: {path} is not as it was written")
    return path


def read_priors(folder: Path, names: Sequence[str]) -> dict[str, Prior]:
    for name in names:
        if Path(name).name != name or name == "..":
            raise PriorlabError(f"{folder} is damaged: '{name}' cannot name a prior")
    return {name: load_checked_prior(folder / "priors" / name) for name in names}


def read_model(run: Path, number: int, likelihood: Likelihood, collection: Collection) -> Model:
    folder = model_folder(run, number)
    state = _read(folder, "pipeline", run)
    priors = read_priors(folder, state["priors"])
    try:
        json.dumps(state, allow_nan=False)
        posterior, baseline = (Pipeline.restore(likelihood, state[name]) for name in ("posterior", "baseline"))
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        reason = f"a λ or another fitted value is missing, out of range or not finite ({error})"
        raise PriorlabError(f"{folder / 'pipeline.json'} is damaged: {reason}") from None
    for name, stage in posterior.rerankers.items():
        baseline.rerankers[name].likelihood = stage.likelihood
    baseline.is_baseline = True
    posterior.bind(collection)
    baseline.bind(collection)
    partition = Partition.restore(state["partition"], collection.queries)
    return Model(PriorSet.bound(priors, collection.evidence), posterior, baseline, partition)


def _read(folder: Path, kind: str, run: Path) -> dict[str, Any]:
    return find_run_files(for_this_machine(read_manifest(folder, kind)), run.resolve())


def prior_of_fold(served: Path, number: int) -> Prior | None:
    """Given the folder of a run's served prior, its namesake in one of that run's folds."""
    folder = model_folder(served.parent.parent, number) / "priors" / served.name
    return load_checked_prior(folder) if has_manifest(folder, "prior") else None


def as_measured(prior: Prior) -> Prior:
    """A prior from a run on a log has a version that never saw the held-out searches: that of its only fold."""
    run = prior.loaded_from.parent.parent if prior.loaded_from else None
    if not (run and has_manifest(run, "run") and read_manifest(run, "run")["plan"] == "held-out searches"):
        return prior
    assert prior.loaded_from
    return prior_of_fold(prior.loaded_from, 1) or prior

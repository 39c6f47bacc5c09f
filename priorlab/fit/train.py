"""A config becomes a run. Work goes on in a folder beside the run's, which takes its place when it is whole."""

import os
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from priorlab.build.config import Config
from priorlab.build.config_files import Layer, located, read_layer
from priorlab.build.model import Model, keep_run_files, map_files, model_folder
from priorlab.build.resolve import resolve
from priorlab.build.reuse import for_partition, inherited
from priorlab.core.console import collect_notices, log, notice
from priorlab.core.errors import PriorlabError
from priorlab.evaluate.evaluation import evaluate_parts, weights_table
from priorlab.fit.experiment import Experiment
from priorlab.priors.base import is_saved
from priorlab.priors.conformance import check_trained
from priorlab.runs.run import Run
from priorlab.runs.tracking import CURVES, Tracker, tracking
from priorlab.storage.atomic import check_replaceable, link_folder, publish, sole_writer, unfinished
from priorlab.storage.digest import digest, file_digest, tree_digest
from priorlab.storage.manifest import write_manifest

Configs = str | Path | Sequence[str | Path]
_CHECKPOINTS = "checkpoints"


def train(
    *,
    out: str | Path,
    config: Configs = (),
    from_run: str | Path | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Fit priors and λ, and save the run in `out`. `settings` are a config's keys, and win over `config`'s files.

    With `from_run`, that run's priors are taken frozen, and only the stages are fitted again.
    """
    return train_with(settings, out, config, from_run, overwrite)


def train_with(
    settings: dict[str, Any], out: str | Path, config: Configs, from_run: str | Path | None, overwrite: bool
) -> Run:
    layers = [read_layer(name) for name in ([config] if isinstance(config, str | Path) else config)] + [Layer(settings)]
    if from_run:
        layers.insert(0, inherited(Path(from_run), {key for layer in layers for key in layer.values}))
    with located(layers), collect_notices() as notices:
        resolved = resolve(layers)
        out = Path(str(out).replace("{hash}", digest(resolved.model_dump(mode="json"))[:8])).expanduser()
        if _is_follower(resolved):
            _follow(Experiment.prepare(resolved), out)
        check_replaceable(out, overwrite, "run.json")
        experiment = Experiment.prepare(resolved)
        with sole_writer(out):
            check_replaceable(out, overwrite, "run.json")
            _lead(experiment, out, overwrite, notices)
    del experiment  # or the corpus would be in memory twice
    return Run.load(out)


def _lead(experiment: Experiment, out: Path, overwrite: bool, notices: list[str]) -> None:
    config, draft = experiment.config, unfinished(out)
    work = _open_draft(draft, _job_key(experiment), overwrite)
    try:
        wandb = config.wandb.model_copy(
            update={"group": config.wandb.group or out.name, "name": config.wandb.name or out.name}
        )
        with tracking(draft, wandb, "train", config.model_dump(mode="json"), out.parent) as tracker:
            for message in notices:
                log.debug(message)
            _fit_all_priors(experiment, draft, work, tracker)
            log.info("Fitting the stages on dev.")
            models = [
                experiment.fit_model(part, model_folder(draft, n)) for n, part in enumerate(experiment.partitions)
            ]
            _check_own_priors(models[0], experiment)
            _report(models[0], experiment, tracker)
            for number, model in enumerate(models):
                model.save(model_folder(draft, number), draft)
            _write_run(experiment, draft, wandb.model_dump(), notices)
            tracker.artifact("priors", draft / "priors")
    except PriorlabError:
        if not any(draft.rglob("*.safetensors")):  # nothing to resume from
            shutil.rmtree(draft, ignore_errors=True)
        raise
    publish(draft, out)
    shutil.rmtree(out / _CHECKPOINTS, ignore_errors=True)


def _fit_all_priors(experiment: Experiment, draft: Path, work: Path, tracker: Tracker | None) -> None:
    """Without a tracker, this process only lends its share of each batch."""
    for number, partition in enumerate(experiment.partitions):
        done, label = work / f"{number}.done", f"fold {number}/" * bool(number)
        if done.exists():
            continue
        if not all(map(is_saved, experiment.config.priors.values())):
            log.info("Fitting the priors%s.", f" of fold {number}" * bool(number))
        specs = {
            name: for_partition(spec, experiment.source, number, partition)
            for name, spec in experiment.config.priors.items()
        }
        log_epoch = partial(_log_epoch, tracker, label)
        priors = experiment.fit_priors(partition, specs, work / str(number), log_epoch)
        if tracker:
            for name in priors.names:
                priors[name].save(model_folder(draft, number) / "priors" / name)
            done.touch()


def _check_own_priors(model: Model, experiment: Experiment) -> None:
    for name, prior in model.priors.priors.items():
        try:
            if ":" in prior.spec()["type"]:
                check_trained(prior, experiment.collection)
        except PriorlabError as error:
            notice(f"do not trust this run's figures, since the prior '{name}' breaks a rule. {error}")


def _log_epoch(tracker: Tracker | None, label: str, heads: str, figures: dict[str, float]) -> None:
    if tracker:
        tracker.epoch(label + heads, figures)


def _report(model: Model, experiment: Experiment, tracker: Tracker) -> None:
    fusions = model.posterior.fusions.items()
    tracker.figures(
        {f"lambda/{stage}/{name}": w for stage, fuse in fusions for name, w in fuse.composer.weights.items()}
    )
    tracker.table("weights", weights_table(model))
    if tracker.run and model.partition.dev.split:
        dev = evaluate_parts([(model, model.partition.dev)], experiment.collection, experiment.config.evaluation, "dev")
        tracker.table("results", dev.tables[0])
        tracker.figures({f"dev/{metric}": value for metric, value in dev.means["posterior"].items()})


def _write_run(experiment: Experiment, draft: Path, wandb: dict[str, Any], notices: list[str]) -> None:
    config = experiment.config.model_dump(mode="json")
    link_folder(experiment.source.folder, draft / "collection")
    repeatable = config | {"stages": config["stages"] | ({} if "fuse" in config["stages"] else {"fuse": False})}
    (draft / "config.yaml").write_text(
        yaml.safe_dump(repeatable, sort_keys=False, allow_unicode=True), encoding="utf-8"
    )
    kept = keep_run_files(repeatable | {"wandb": wandb}, draft)
    write_manifest(
        draft,
        "run",
        {
            "config": kept,
            "folds": len(experiment.partitions) - 1,
            "notices": [text for text in notices if "W&B" not in text],
        },
    )


def _job_key(experiment: Experiment) -> str:
    """Of all that the priors' training depends on."""
    settings = experiment.config.model_dump(mode="json", include={"likelihood", "priors", "training", "seed"})
    settings = map_files(
        settings, ("run_file", "stored", "saved"), lambda spec: [spec, tree_digest(Path(spec["path"]))]
    )
    own_classes = [spec["type"] for spec in experiment.config.priors.values() if ":" in spec["type"]]
    sources = [getattr(sys.modules[name.partition(":")[0]], "__file__", None) for name in own_classes]
    settings["code"] = [file_digest(Path(source)) for source in sources if source and Path(source).is_file()]
    parts = [partition.state() for partition in experiment.partitions]
    return digest(settings, experiment.pipeline.retrieve.spec(), experiment.source.fingerprint, parts)


def _open_draft(draft: Path, key: str, overwrite: bool) -> Path:
    work = draft / _CHECKPOINTS / key
    if work.is_dir():
        log.info("Resuming %s.", draft)
        if not any(work.glob("*.done")):
            (draft / CURVES).unlink(missing_ok=True)  # the checkpoint tells its epochs again
        return work
    if draft.exists() and any(draft.iterdir()):
        if not (draft / _CHECKPOINTS).is_dir():
            raise PriorlabError(f"{draft} is in the way; move it, or choose another --out")
        if any(draft.rglob("*.safetensors")) and not overwrite:
            raise PriorlabError(
                f"{draft} holds unfinished training with other settings; pass --overwrite to discard it"
            )
        shutil.rmtree(draft)
    work.mkdir(parents=True)
    return work


def _is_follower(config: Config) -> bool:
    """Under DDP every process runs the same command, and only the first writes the run."""
    ranks = (os.environ.get(name, "0") for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))
    return config.training.devices * config.training.nodes > 1 and any(rank != "0" for rank in ranks)


def _follow(experiment: Experiment, out: Path) -> None:
    _fit_all_priors(experiment, unfinished(out), unfinished(out) / _CHECKPOINTS / _job_key(experiment), None)
    sys.exit(0)

"""Fit an experiment's priors with a `PriorModule`, resuming where a checkpoint is found."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from priorlab.core.component import built_in_name
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.fit.datamodule import CandidateDataModule, NothingToLearnError
from priorlab.fit.experiment import Experiment
from priorlab.fit.held_out import held_out_partitions
from priorlab.fit.prior_module import PriorModule
from priorlab.inference.hardware import pick_device
from priorlab.jobs.callbacks import KeepBestEpoch, LogEpoch, SaveEachEpoch, SeedEachEpoch, progress_bars
from priorlab.jobs.checkpoint_io import SafetensorsCheckpoints
from priorlab.jobs.trainer import Additions, quiet_trainer
from priorlab.labels.splits import Part, Partition
from priorlab.priors.base import Prior, may_learn
from priorlab.priors.state import copy_of, freeze
from priorlab.priors.text.base import TextPrior
from priorlab.settings.sections import Training

LogGroup = Callable[[list[str], dict[str, float]], None]
_MOST_WATCHED = 400_000  # dev candidates that are ranked for the log alone, since no solver stops by them


@dataclass(frozen=True)
class _Fitted:
    priors: dict[str, Prior]
    best_epochs: list[int]  # of each group that was fitted together; 0 where that was its last


def fit_priors(
    untrained: Mapping[str, Prior],
    experiment: Experiment,
    partition: Partition,
    additions: Additions,
    folder: Path,
    log_epoch: LogGroup | None = None,
) -> dict[str, Prior]:
    """Trained and frozen copies. `folder` holds the checkpoints that a second call resumes from.

    Where dev is drawn from train, they are first fitted without each part of it, and keep those versions.
    """
    learning = [name for name, prior in untrained.items() if may_learn(prior)]
    parts = held_out_partitions(partition, experiment.labels) if learning else []
    if not parts:
        return _fit_once(untrained, experiment, partition, additions, folder, log_epoch).priors

    unlogged = [replace(additions.for_another_fit(), loggers=()) for _ in parts]
    held_out = [_fit_once(untrained, experiment, parts[0], additions, folder / "0", log_epoch)]
    for number, part in enumerate(parts[1:], 1):
        held_out.append(_fit_once(untrained, experiment, part, unlogged[number], folder / str(number)))

    whole = Partition(partition.train, Part.empty(experiment.collection), partition.test)
    last = unlogged[0].without_validation()
    served = _fit_once(untrained, experiment, whole, last, folder / "all", epochs=held_out[0].best_epochs).priors
    for name in learning:
        served[name].held_out = tuple(fitted.priors[name] for fitted in held_out)
    return served


def _fit_once(
    untrained: Mapping[str, Prior],
    experiment: Experiment,
    partition: Partition,
    additions: Additions,
    folder: Path,
    log_epoch: LogGroup | None = None,
    epochs: Sequence[int] = (),
) -> _Fitted:
    """`epochs` are each group's, for a fit that has no dev to stop by."""
    torch.manual_seed(experiment.config.seed)
    priors = {
        name: prior if prior.is_loaded and not may_learn(prior) else copy_of(prior) for name, prior in untrained.items()
    }
    data = CandidateDataModule.of(experiment, partition)
    data.prepared(priors)

    trainable = [name for name, prior in priors.items() if prior.is_trainable]
    if not trainable:
        groups = []
    elif experiment.config.training.joint:
        groups = [priors]
    else:
        groups = [{name: priors[name]} for name in trainable]
    additions_by_group = [additions, *(additions.for_another_fit() for _ in groups[1:])]

    best_epochs = [0] * len(groups)
    for number, group in enumerate(groups):
        settings = experiment.config.training
        if epochs and epochs[number]:
            settings = settings.model_copy(update={"epochs": settings.epochs if settings.steps else epochs[number]})
        log_group = partial(log_epoch, [name for name in trainable if name in group]) if log_epoch else None
        try:
            checkpoint = folder / f"{number}.safetensors"
            best_epochs[number] = _fit(group, data, settings, additions_by_group[number], checkpoint, log_group)
        except NothingToLearnError as error:
            notice(str(error))
    return _Fitted({name: freeze(prior.cpu()) for name, prior in priors.items()}, best_epochs)


def _fit(
    priors: Mapping[str, Prior],
    data: CandidateDataModule,
    settings: Training,
    additions: Additions,
    checkpoint: Path,
    log_epoch: LogEpoch | None,
) -> int:
    """One Trainer's work. It gives the best epoch."""
    module = PriorModule(
        priors,
        loss=settings.loss if additions.loss is None else additions.loss,
        focus=settings.focus,
        residual=settings.residual,
        learning_rate=settings.learning_rate,
        decay=settings.decay,
        metric=settings.metric,
        warmup_steps=settings.warmup_steps,
    )
    epochs = KeepBestEpoch(settings, log_epoch or (lambda _: None))
    resumes = checkpoint.is_file()
    if resumes:
        saved = SafetensorsCheckpoints().load_checkpoint(checkpoint)
        module.load_state_dict(saved["state_dict"])
        epochs.load_state_dict(saved["callbacks"][epochs.state_key])
        for figures in epochs.history:
            epochs.log_epoch(figures)
    if not epochs.is_finished:
        callbacks = [
            SeedEachEpoch(data.experiment.config.seed),
            *progress_bars(additions.callbacks),
            epochs,
            *additions.callbacks,
            SaveEachEpoch(checkpoint),
        ]
        options = {"max_epochs": settings.epochs, "logger": list(additions.loggers) or False}
        if settings.steps:
            options |= {"max_epochs": -1, "max_steps": settings.steps}
        is_small = len(data.partition.dev) * data.experiment.pipeline.retrieve.depth <= _MOST_WATCHED
        is_watched = (log_epoch and is_small) or additions.loggers or additions.callbacks or additions.options
        if not len(data.partition.dev) or (module.can_be_solved_on(data) and not is_watched):
            options["limit_val_batches"] = 0
        options |= _hardware(settings, priors) | dict(additions.options)
        with _threads_for(priors), quiet_trainer(callbacks, **options) as trainer:
            trainer.fit(module, data, ckpt_path=checkpoint if resumes else None)
    epochs.restore_best(module)
    return epochs.best_epoch


@contextmanager
def _threads_for(priors: Mapping[str, Prior]) -> Iterator[None]:
    """The built-in tabular priors gain nothing from more than one, and on a busy machine lose several times over."""
    before = torch.get_num_threads()
    if all(built_in_name(prior) and not isinstance(prior, TextPrior) for prior in priors.values()):
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _hardware(settings: Training, priors: Mapping[str, Prior]) -> dict[str, Any]:
    reading_text = [prior for prior in priors.values() if isinstance(prior, TextPrior) and prior.is_trainable]
    places = [pick_device(prior.spec().get("device", "auto")) for prior in reading_text]
    gpus = [place for place in places if place.type == "cuda"]
    accelerator = settings.accelerator
    if accelerator == "auto":  # tabular priors are too small to gain from a GPU
        accelerator = "cuda" if gpus else "cpu"
    devices: int | list[int] = settings.devices
    if accelerator == "cuda" and settings.devices == 1 and gpus:
        devices = [gpus[0].index or 0]
    if accelerator == "cuda" and torch.cuda.device_count() < settings.devices:
        raise PriorlabError(f"training.devices is {settings.devices}, and torch sees {torch.cuda.device_count()} GPUs")
    strategy = "ddp" if settings.devices * settings.nodes > 1 else "auto"
    return {"accelerator": accelerator, "devices": devices, "num_nodes": settings.nodes, "strategy": strategy}

"""Fit an experiment's priors with a `PriorModule`, resuming where a checkpoint is found."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from priorlab.core.component import built_in_name
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.fit.datamodule import CandidateDataModule, NothingToLearnError
from priorlab.fit.experiment import Experiment
from priorlab.fit.prior_module import PriorModule
from priorlab.inference.hardware import pick_device
from priorlab.jobs.callbacks import KeepBestEpoch, LogEpoch, SaveEachEpoch, SeedEachEpoch, progress_bars
from priorlab.jobs.checkpoint_io import SafetensorsCheckpoints
from priorlab.jobs.trainer import Additions, quiet_trainer
from priorlab.labels.splits import Partition
from priorlab.priors.base import Prior, may_learn
from priorlab.priors.state import copy_of, freeze
from priorlab.priors.text.base import TextPrior
from priorlab.settings.sections import Training


def fit_priors(
    untrained: Mapping[str, Prior],
    experiment: Experiment,
    partition: Partition,
    additions: Additions,
    folder: Path,
    log_epoch: Callable[[list[str], dict[str, float]], None] = lambda *_: None,
) -> dict[str, Prior]:
    """Trained and frozen copies. `folder` holds the checkpoints that a second call resumes from."""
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

    for number, group in enumerate(groups):
        log_group = partial(log_epoch, [name for name in trainable if name in group])
        try:
            _fit(group, data, additions_by_group[number], folder / f"{number}.safetensors", log_group)
        except NothingToLearnError as error:
            notice(str(error))
    return {name: freeze(prior.cpu()) for name, prior in priors.items()}


def _fit(
    priors: Mapping[str, Prior], data: CandidateDataModule, additions: Additions, checkpoint: Path, log_epoch: LogEpoch
) -> None:
    settings = data.experiment.config.training
    module = PriorModule(
        priors,
        loss=settings.loss if additions.loss is None else additions.loss,
        focus=settings.focus,
        residual=settings.residual,
        learning_rate=settings.learning_rate,
        decay=settings.decay,
        metric=settings.metric,
    )
    epochs = KeepBestEpoch(settings, log_epoch)
    resumes = checkpoint.is_file()
    if resumes:
        saved = SafetensorsCheckpoints().load_checkpoint(checkpoint)
        module.load_state_dict(saved["state_dict"])
        epochs.load_state_dict(saved["callbacks"][epochs.state_key])
        for figures in epochs.history:
            log_epoch(figures)
    if not epochs.is_finished:
        callbacks = [
            SeedEachEpoch(data.experiment.config.seed),
            *progress_bars(additions.callbacks),
            epochs,
            *additions.callbacks,
            SaveEachEpoch(checkpoint),
        ]
        options = {"max_epochs": settings.epochs, "logger": list(additions.loggers) or False}
        options |= _hardware(settings, priors) | dict(additions.options)
        with _threads_for(priors), quiet_trainer(callbacks, **options) as trainer:
            trainer.fit(module, data, ckpt_path=checkpoint if resumes else None)
    epochs.restore_best(module)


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

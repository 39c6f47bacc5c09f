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
from priorlab.fit.prior_module import PriorModule
from priorlab.inference.hardware import pick_device
from priorlab.jobs.callbacks import EpochBar, KeepBestEpoch, LogEpoch, SaveEachEpoch, SeedEachEpoch
from priorlab.jobs.checkpoint_io import SafetensorsCheckpoints
from priorlab.jobs.trainer import Additions, quiet_trainer
from priorlab.priors.base import Prior
from priorlab.priors.state import freeze
from priorlab.priors.text.base import TextPrior
from priorlab.settings.sections import Training


def fit_priors(
    priors: Mapping[str, Prior],
    data: CandidateDataModule,
    additions: Additions,
    folder: Path,
    log_epoch: Callable[[list[str], dict[str, float]], None],
) -> None:
    """Afterwards every prior is frozen. `folder` holds the checkpoints that a second call resumes from."""
    torch.manual_seed(data.config.seed)
    data.attach(priors)
    trainable = [name for name, prior in priors.items() if prior.is_trainable]
    if not trainable:
        groups = []
    elif data.config.training.joint:
        groups = [dict(priors)]
    else:
        groups = [{name: priors[name]} for name in trainable]
    additions_by_group = [additions, *(additions.for_another_fit() for _ in groups[1:])]
    for number, group in enumerate(groups):
        log_group = partial(log_epoch, [name for name in trainable if name in group])
        try:
            _fit(group, data, additions_by_group[number], folder / f"{number}.safetensors", log_group)
        except NothingToLearnError as error:
            notice(str(error))
    for prior in priors.values():
        freeze(prior.cpu())


def _fit(
    priors: Mapping[str, Prior], data: CandidateDataModule, additions: Additions, checkpoint: Path, log_epoch: LogEpoch
) -> None:
    settings = data.config.training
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
            SeedEachEpoch(data.config.seed),
            EpochBar(),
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

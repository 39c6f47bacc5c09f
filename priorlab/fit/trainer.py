"""One fit of `train`'s under a Lightning Trainer, which writes nothing unasked and resumes from its checkpoint."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelSummary, ProgressBar
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException

from priorlab.core.errors import PriorlabError
from priorlab.fit.callbacks import KeepBestEpoch, SaveEachEpoch, SeedEachEpoch, progress_bars
from priorlab.fit.checkpoint_io import SafetensorsCheckpoints
from priorlab.fit.datamodule import CandidateDataModule
from priorlab.fit.estimator import Fit
from priorlab.fit.priors import PriorModule
from priorlab.inference.hardware import DTYPES, is_one_of_several_tasks, pick_device
from priorlab.priors.base import Prior
from priorlab.priors.text.base import TextPrior
from priorlab.settings.sections import TRAINER_PRECISIONS, Training


def fit_under_trainer(fit: Fit) -> int:
    """It gives the epoch that was kept, or 0 for the last."""
    settings, overrides = fit.settings, fit.overrides
    module = PriorModule(
        fit.priors,
        loss=overrides.loss or settings.loss,
        focus=settings.focus,
        residual=settings.residual,
        learning_rate=settings.learning_rate,
        decay=settings.decay,
        metric=settings.metric,
        warmup_steps=settings.warmup_steps,
        optimizer=settings.optimizer,
        regularisation=settings.regularisation,
    )
    epochs = KeepBestEpoch(settings, fit.stops_by_dev, fit.log_epoch)
    resumes = fit.checkpoint.is_file()
    if resumes:
        saved = SafetensorsCheckpoints().load_checkpoint(fit.checkpoint)
        module.load_state_dict(saved["state_dict"])
        epochs.load_state_dict(saved["callbacks"][epochs.state_key])
        for figures in epochs.history:
            fit.log_epoch(figures)

    options: dict[str, Any] = {"max_epochs": settings.epochs, "logger": list(overrides.loggers) or False}
    options["accumulate_grad_batches"] = settings.accumulate_grad_batches
    options["precision"] = _precision(settings, fit.priors)
    if settings.steps:
        options |= {"max_epochs": -1, "max_steps": settings.steps}
    options |= _hardware(settings, fit.priors) | dict(overrides.options)
    theirs = overrides.callbacks
    if not len(fit.data.partition.dev):  # so there is no figure for a callback to watch
        options["limit_val_batches"] = 0
        theirs = [callback for callback in theirs if not isinstance(callback, EarlyStopping | Checkpoint)]
    seeding = SeedEachEpoch(fit.data.experiment.config.seed)
    callbacks = [seeding, *progress_bars(theirs), epochs, *theirs, SaveEachEpoch(fit.checkpoint)]
    if not epochs.is_finished:
        with quiet_trainer(callbacks, **options) as trainer:
            data = CandidateDataModule.of(fit.data, settings)
            try:
                trainer.fit(module, data, ckpt_path=fit.checkpoint if resumes else None)
            except torch.OutOfMemoryError:
                raise PriorlabError(
                    "the GPU ran out of memory in a backward pass; give the prior gradient_checkpointing: true and "
                    "a lower batch_tokens, or lower training.batch_size and raise training.accumulate_grad_batches"
                ) from None
    epochs.restore_best(module)
    for logger in overrides.loggers:
        if isinstance(logger, WandbLogger) and epochs.best_epoch:  # whose summary would hold the last epoch's
            kept = epochs.history[epochs.best_epoch - 1][settings.metric]
            names = (f"val/{settings.metric}", f"{'+'.join(module.objective.trained)}/{settings.metric}")
            logger.experiment.summary.update(dict.fromkeys(names, kept) | {"kept_epoch": epochs.best_epoch})
    return epochs.best_epoch


def _precision(settings: Training, priors: Mapping[str, Prior]) -> str:
    if settings.precision != "auto":
        return TRAINER_PRECISIONS[settings.precision]
    dtypes = [prior.dtype for prior in priors.values() if isinstance(prior, TextPrior) and prior.is_trainable]
    names = {dtype: name for name, dtype in DTYPES.items()}
    return TRAINER_PRECISIONS[names[dtypes[0]] if dtypes else "fp32"]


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
    strategy: str | DDPStrategy = "auto"
    if settings.devices * settings.nodes > 1:
        # A job's fits share one process group, and some may be on the CPU and others on GPUs.
        strategy = DDPStrategy(process_group_backend="cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    return {"accelerator": accelerator, "devices": devices, "num_nodes": settings.nodes, "strategy": strategy}


def _environment(has_several_processes: bool) -> list[ClusterEnvironment]:
    """Trainer plugins. Left alone, Lightning would take the job's task count for its own, and its signals too."""
    if "SLURM_NTASKS" not in os.environ or TorchElasticEnvironment.detect():
        return []
    if has_several_processes and is_one_of_several_tasks():
        return []
    return [LightningEnvironment()]


@contextmanager
def quiet_trainer(callbacks: Sequence[Callback] = (), **options: Any) -> Iterator[Trainer]:
    def has(kind: type) -> bool:
        return any(isinstance(callback, kind) for callback in callbacks)

    defaults: dict[str, Any] = {
        "logger": False,
        "enable_checkpointing": has(Checkpoint),
        "enable_model_summary": has(ModelSummary),
        "enable_progress_bar": has(ProgressBar),
        "enable_autolog_hparams": False,
        "num_sanity_val_steps": 0,
    }
    plugins = options.pop("plugins", None) or []
    plugins = [SafetensorsCheckpoints(), *(plugins if isinstance(plugins, list) else [plugins])]
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        plugins += _environment(
            has_several_processes=options.get("strategy", "auto") != "auto" or _has_several_devices(options)
        )
    with _quiet_lightning():
        trainer = Trainer(callbacks=list(callbacks), plugins=plugins, **defaults | options)
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            yield trainer
        except SIGTERMException:  # which would exit with 0, as if the job were done
            pass
        except SystemExit as error:
            if not isinstance(error.__context__, KeyboardInterrupt):
                raise
            # Lightning turns Ctrl-C into exit status 1, and ignores any further one.
            signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from None
    if trainer.received_sigterm:
        sys.exit(128 + signal.SIGTERM)


def _has_several_devices(options: Mapping[str, Any]) -> bool:
    devices = options.get("devices", 1)
    return len(devices) > 1 if isinstance(devices, list) else devices != 1


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)

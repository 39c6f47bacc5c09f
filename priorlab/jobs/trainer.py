"""A Lightning Trainer that writes nothing unasked and prints nothing, and what a user may add to it."""

import copy
import logging
import signal
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import ClusterEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException

from priorlab.fit.prior_module import RECORDED_OPTIONS
from priorlab.jobs.checkpoint_io import SafetensorsCheckpoints
from priorlab.jobs.slurm import environment_for
from priorlab.losses import Loss


@dataclass(frozen=True)
class Additions:
    """What a Python caller adds to the fit of the priors."""

    loss: Loss | None = None
    callbacks: Sequence[Callback] = ()
    loggers: Sequence[Logger] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # of the Trainer

    def for_another_fit(self) -> "Additions":
        """With callbacks and a loss of its own, since both may have state."""
        return replace(self, callbacks=copy.deepcopy(self.callbacks), loss=copy.deepcopy(self.loss))

    def without_validation(self) -> "Additions":
        """For a fit on all the queries, which has no figure on dev for a callback to watch."""
        return replace(
            self, callbacks=[own for own in self.callbacks if not isinstance(own, EarlyStopping | Checkpoint)]
        )

    def record(self) -> dict[str, Any]:
        """As plain values, by which `compare` tells runs of one config apart."""
        record = {key: value for key, value in self.options.items() if key in RECORDED_OPTIONS}
        if self.callbacks:
            record["callbacks"] = [type(callback).__name__ for callback in self.callbacks]
        return record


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
        plugins += environment_for(
            has_several_processes=options.get("strategy", "auto") != "auto" or _has_several_devices(options)
        )
    with _quiet_lightning():
        trainer = Trainer(callbacks=list(callbacks), plugins=plugins, **defaults | options)
        with suppress(SIGTERMException):  # which would exit with 0, as if the job were done
            yield trainer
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

"""A Lightning Trainer that writes nothing unasked and prints nothing, and what a user may add to it."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger

from priorlab.fit.checkpoint_io import SafetensorsCheckpoints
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
    with _quiet_lightning():
        yield Trainer(callbacks=list(callbacks), plugins=plugins, **defaults | options)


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

"""What a Python caller adds to `train`'s fit of the priors. It imports no Lightning."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from priorlab import losses
from priorlab.core.component import import_path

if TYPE_CHECKING:
    from lightning import Callback
    from lightning.pytorch.loggers import Logger

RECORDED_OPTIONS = (  # of a Trainer
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "val_check_interval",
    "check_val_every_n_epoch",
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
)


@dataclass(frozen=True)
class Overrides:
    loss: losses.Loss | None = None
    callbacks: Sequence["Callback"] = ()
    loggers: Sequence["Logger"] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # of the Trainer

    @property
    def need_a_trainer(self) -> bool:
        return bool(self.callbacks or self.loggers or self.options)

    def copied(self) -> "Overrides":
        """For another fit, since callbacks and a loss may have state."""
        return replace(self, callbacks=copy.deepcopy(self.callbacks), loss=copy.deepcopy(self.loss))

    def unlogged(self) -> "Overrides":
        return replace(self.copied(), loggers=())

    def record(self) -> dict[str, Any]:
        """As plain values, by which `compare` tells runs of one config apart."""
        record = {key: value for key, value in self.options.items() if key in RECORDED_OPTIONS}
        if self.callbacks:
            record["callbacks"] = [type(callback).__name__ for callback in self.callbacks]
        return record


def loss_name(loss: str | losses.Loss) -> str:
    """What a config or a checkpoint calls it."""
    if isinstance(loss, str):
        return loss
    for name, built_in in losses.BUILT_IN.items():
        if loss is built_in:
            return name
    if inspect.isfunction(loss):
        return import_path(loss)
    # Neither of these can be made again from its name, but their settings tell one loss from another.
    if isinstance(loss, partial):
        inner = loss.func if inspect.isfunction(loss.func) else type(loss.func)
        return f"{import_path(inner)}({_plain_settings(loss.keywords)})"
    maker = loss if inspect.ismethod(loss) else type(loss)
    return f"{import_path(maker)}({_plain_settings(getattr(loss, '__dict__', {}))})"


def _plain_settings(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in settings.items() if isinstance(value, str | int | float))

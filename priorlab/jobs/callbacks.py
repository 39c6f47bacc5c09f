"""What `train` does between epochs: the record, early stopping, a progress bar, and a checkpoint to resume from."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, RichProgressBar

from priorlab.core.console import stderr
from priorlab.settings.sections import Training

LogEpoch = Callable[[dict[str, float]], None]


class KeepBestEpoch(Callback):
    """Records each epoch, keeps the trainable weights of the best on dev, and stops when none has come for a while."""

    def __init__(self, settings: Training, log_epoch: LogEpoch) -> None:
        self.settings, self.log_epoch = settings, log_epoch
        self.history: list[dict[str, float]] = []
        self.best: dict[str, torch.Tensor] = {}
        self._score: float | None = None  # of the current epoch, once it is validated

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self.best = state_dict["history"], state_dict["best"]

    @property
    def is_finished(self) -> bool:
        if not self.history:
            return False
        scores = self._scores()
        since_best = len(scores) - 1 - scores.index(max(scores))
        return since_best >= self.settings.patience or self.history[-1]["epoch"] >= self.settings.epochs

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._score = float(trainer.callback_metrics[f"val/{self.settings.metric}"])

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        score, self._score = self._score, None
        if score is None:
            return
        loss = float(trainer.callback_metrics["train/loss"])
        self.history.append({"epoch": trainer.current_epoch + 1, "loss": loss, self.settings.metric: score})
        if score >= max(self._scores()):
            self.best = {name: p.detach().cpu().clone() for name, p in pl_module.named_parameters() if p.requires_grad}
        if self.is_finished:
            trainer.should_stop = True
        self.log_epoch(self.history[-1])

    def restore_best(self, module: torch.nn.Module) -> None:
        for name, weights in self.best.items():
            module.get_parameter(name).data.copy_(weights)

    def _scores(self) -> list[float]:
        return [epoch[self.settings.metric] for epoch in self.history]


class SeedEachEpoch(Callback):
    """So that dropout resumes as it would have gone on."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        torch.manual_seed(self.seed * 1000 + trainer.current_epoch)


class SaveEachEpoch(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        trainer.save_checkpoint(self.path)


def progress_bars(others: Sequence[Callback]) -> list[Callback]:
    """One on standard error, if that is a terminal and the user has not brought their own."""
    if not stderr.is_terminal or any(isinstance(callback, ProgressBar) for callback in others):
        return []
    return [RichProgressBar(leave=False, console_kwargs={"stderr": True})]

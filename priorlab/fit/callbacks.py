"""What `train` does between epochs: the record, early stopping, a progress bar, and a checkpoint to resume from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, RichProgressBar

from priorlab.core.console import stderr
from priorlab.fit.estimator import LogEpoch
from priorlab.settings.sections import Training


class KeepBestEpoch(Callback):
    """Records each epoch, and ends the fit: once L-BFGS has converged, or after `patience` epochs with no new best.

    With `stops_by_dev` the best has the highest metric on dev, and its weights are kept. Else it has the least loss.
    """

    def __init__(self, settings: Training, stops_by_dev: bool, log_epoch: LogEpoch) -> None:
        self.settings, self.stops_by_dev, self.log_epoch = settings, stops_by_dev, log_epoch
        self.history: list[dict[str, float]] = []
        self.best: dict[str, torch.Tensor] = {}
        self.best_epoch = 0  # 0 if the last is to be kept
        self.is_finished = False
        self._score: float | None = None  # of the current epoch, once it is validated

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("history", "best", "best_epoch", "is_finished")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._score = float(trainer.callback_metrics[f"val/{self.settings.metric}"])

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        epoch, metric = trainer.current_epoch + 1, self.settings.metric
        if epoch <= len(self.history):  # under max_steps, Lightning resumes by ending the saved epoch once more
            return
        score, self._score = self._score, None
        self.history.append({"epoch": epoch, "loss": float(trainer.callback_metrics["train/loss"])})
        if score is not None:
            self.history[-1][metric] = score

        if self.stops_by_dev:
            scores = [figures[metric] for figures in self.history if metric in figures]
            if score is not None and score >= max(scores):
                self.best_epoch = epoch
                self.best = {n: p.detach().cpu().clone() for n, p in pl_module.named_parameters() if p.requires_grad}
        else:
            scores = [-figures["loss"] for figures in self.history]
        has_stalled = bool(scores) and len(scores) - 1 - scores.index(max(scores)) >= self.settings.patience
        is_spent = trainer.global_step >= self.settings.steps if self.settings.steps else epoch >= self.settings.epochs
        self.is_finished = has_stalled or is_spent or pl_module.has_converged
        if self.is_finished:
            trainer.should_stop = True
        self.log_epoch(self.history[-1])

    def restore_best(self, module: torch.nn.Module) -> None:
        for name, weights in self.best.items():
            module.get_parameter(name).data.copy_(weights)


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

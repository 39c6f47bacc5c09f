"""What happens between epochs: logging, early stopping, and a checkpoint to resume from."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from rich.progress import Progress

from priorlab.core.console import stderr
from priorlab.core.errors import PriorlabError
from priorlab.fit.datamodule import CandidateData


class Epochs(Callback):
    """Keeps the trainable weights of the best epoch on dev. All that a resumed run needs is in its state."""

    def __init__(self, data: CandidateData, log: Callable[[dict[str, float]], None]) -> None:
        self.data, self.log_epoch = data, log
        self.history: list[dict[str, float]] = []
        self.best: dict[str, torch.Tensor] = {}
        self.bar = Progress(console=stderr, transient=True, disable=not stderr.is_terminal)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self.best = state_dict["history"], state_dict["best"]
        self.data.epochs_done = len(self.history)

    @property
    def is_finished(self) -> bool:
        settings = self.data.settings
        return len(self.history) >= settings.epochs or (bool(self.history) and self._stale() >= settings.patience)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        torch.manual_seed(self.data.seed * 1000 + len(self.history))  # so that dropout resumes as it would have run
        pl_module.train()
        self.bar.start()
        self._task = self.bar.add_task(f"Epoch {len(self.history) + 1}", total=trainer.num_training_batches)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.advance(self._task)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.bar.remove_task(self._task)
        loss, score = pl_module.mean_loss.compute(), pl_module.metric.compute()
        if not torch.isfinite(loss):
            raise PriorlabError("the loss is not finite: a feature is NaN, or training.learning_rate is too high")
        self.history.append(
            {"epoch": len(self.history) + 1, "loss": float(loss), self.data.settings.metric: float(score)}
        )
        pl_module.mean_loss.reset()
        pl_module.metric.reset()
        if self.history[-1][self.data.settings.metric] >= max(self._scores()):
            self.best = {name: p.detach().cpu().clone() for name, p in pl_module.named_parameters() if p.requires_grad}
        self.data.epochs_done = len(self.history)
        trainer.should_stop = self.is_finished
        self.log_epoch(self.history[-1])

    def teardown(self, *_: Any, **__: Any) -> None:
        self.bar.stop()

    def on_exception(self, *_: Any, **__: Any) -> None:
        self.bar.stop()

    def _scores(self) -> list[float]:
        return [epoch[self.data.settings.metric] for epoch in self.history]

    def _stale(self) -> int:
        scores = self._scores()
        return len(scores) - 1 - scores.index(max(scores))


class SaveEachEpoch(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        trainer.save_checkpoint(self.path)

"""What a `PriorModule` logs at a step, for whoever watches its curves."""

import time

import torch
from lightning import LightningModule


class StepFigures:
    def __init__(self) -> None:
        self._since, self._queries = time.perf_counter(), 0

    def log_step(self, module: LightningModule, loss: torch.Tensor, queries: int) -> None:
        self._queries += queries
        if _is_logged(module):
            now = time.perf_counter()
            figures: dict[str, torch.Tensor | float] = {
                "train/step_loss": loss.detach(),
                "train/queries_per_second": self._queries / (now - self._since),
            }
            module.log_dict(figures, on_step=True, on_epoch=False, batch_size=queries)
            self._since, self._queries = now, 0

    def log_gradient(self, module: LightningModule) -> None:
        if _is_logged(module):
            gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
            module.log("train/gradient_norm", torch.nn.utils.get_total_norm(gradients), on_step=True, on_epoch=False)


def _is_logged(module: LightningModule) -> bool:
    """Logging costs more than a tabular step does, so it is done only where Lightning would write it."""
    trainer = module.trainer
    every = max(1, trainer.log_every_n_steps)  # type: ignore[attr-defined]
    return bool(trainer.loggers) and (trainer.global_step + 1) % every == 0

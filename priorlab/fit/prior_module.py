"""The LightningModule that fits priors to what a frozen likelihood gets wrong."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric

from priorlab.build.settings import Training
from priorlab.fit.metric import RankingMetric
from priorlab.losses import loss_named
from priorlab.posterior.composer import Composer
from priorlab.priors.base import Prior

_NUISANCE_RATE = 0.05


class PriorModule(LightningModule):
    """The likelihood's score, and any frozen prior's, is an offset in the loss: only its scale is learned.

    With `settings.residual` off there is no offset, as in the paper.
    """

    def __init__(
        self, priors: Mapping[str, Prior], offsets: Composer, settings: Training, queries: int, base_log_odds: float
    ) -> None:
        super().__init__()
        self.names, self.priors = list(priors), list(priors.values())
        self.heads, self.offsets, self.settings, self.queries = (nn.ModuleList(self.priors), offsets, settings, queries)
        needs_bias = settings.loss == "pointwise" and not any(prior.has_intercept for prior in self.priors)
        self.bias = nn.Parameter(torch.tensor(base_log_odds * needs_bias), requires_grad=needs_bias)
        self.metric, self.mean_loss = RankingMetric(settings.metric), MeanMetric()

    def forward(self, batch: Mapping[str, Any]) -> Tensor:
        """[queries, depth] log-odds."""
        logits = self.offsets(batch["columns"]) * self.settings.residual + self.bias
        own = sum(prior(*batch["features"][name]) for name, prior in zip(self.names, self.priors, strict=True))
        return logits + torch.zeros_like(logits).masked_scatter(batch["present"], torch.as_tensor(own).float())

    def training_step(self, batch: Mapping[str, Any]) -> Tensor:
        losses = loss_named(self.settings.loss, self.settings.focus)(self(batch), batch["gains"], batch["valid"])
        self.mean_loss.update(losses.detach())
        # DDP averages over processes, which makes this the whole batch's mean however unevenly it was shared.
        share = losses.sum() * self.trainer.world_size / batch["size"]
        return share + sum(prior.penalty() for prior in self.priors) / self.queries

    def validation_step(self, batch: Mapping[str, Any]) -> None:
        self.metric.update(self(batch), batch["rows"], batch["grades"], batch["judged"])

    def configure_optimizers(self) -> Any:
        groups = [{"params": [self.offsets.coefficients, self.bias], "lr": _NUISANCE_RATE}]
        for prior in self.priors:
            trainable = [parameter for parameter in prior.parameters() if parameter.requires_grad]
            groups.append({"params": trainable, "lr": self.settings.learning_rate or prior.learning_rate})
        optimiser = torch.optim.Adam(groups, fused=True)
        return {
            "optimizer": optimiser,
            "lr_scheduler": torch.optim.lr_scheduler.ExponentialLR(optimiser, self.settings.decay),
        }

    def on_train_batch_end(self, *_: Any) -> None:
        self.offsets.coefficients.data[0].clamp_(min=0.01)

"""The LightningModule that fits priors to what a frozen likelihood gets wrong."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchmetrics import MeanMetric

from priorlab import losses
from priorlab.core.candidates import Candidates
from priorlab.core.console import log
from priorlab.core.errors import PriorlabError
from priorlab.fit.batch import Batch
from priorlab.fit.data import FitData
from priorlab.fit.labelled import Labelled
from priorlab.fit.lbfgs import descend
from priorlab.fit.metric import RankingMetric
from priorlab.fit.module import Priors, RankingModule
from priorlab.fit.objective import Objective
from priorlab.fit.optimizer import STEP_OPTIONS, choose_optimizer, needs_of_trainer
from priorlab.fit.overrides import RECORDED_OPTIONS, loss_name
from priorlab.fit.regularisation import choose_regularisation
from priorlab.fit.watching import StepFigures
from priorlab.priors.parts import Kind
from priorlab.settings.sections import Training

_OFFSETS_RATE = 0.05
_BATCHING = {"batch_size", "sample", "pool", "queries_per_epoch", "steps_per_epoch"}  # which the DataModule sets


class PriorModule(RankingModule):
    """Fits priors on the training queries, and logs `train/loss` and `val/METRIC`.

    The likelihood's score, and any frozen prior's, is an offset in the loss: only its scale is learned.

    Args:
        priors: By name, each an instance or a spec. They are trained in place, from the weights that they have.
        loss: listwise, pairwise, pointwise, `module:function`, or any callable; see `priorlab.losses`.
        focus: How much the listwise loss favours top ranks; 0 is cross-entropy. By default 0.3, or 0 for clicks.
        residual: If false there is no offset, and the priors are fitted alone, as in the paper.
        learning_rate: Adam's learning rate; by default, each prior sets it.
        decay: The learning rate is multiplied by this after each epoch.
        metric: What validation and test measure.
        warmup_steps: Steps of learning-rate warm-up. With a Trainer's `max_steps`, linear decay to 0 follows.
        optimizer: lbfgs, adam, or auto, which takes Adam only where a prior or a setting needs its steps.
        regularisation: The strength of each kind of penalty. Any that is not given is chosen on dev.
    """

    fits_on = "train"
    objective: Objective

    def __init__(
        self,
        priors: Priors,
        loss: str | losses.Loss = "listwise",
        focus: float | None = None,
        residual: bool = True,
        learning_rate: float | None = None,
        decay: float = 0.9,
        metric: str = "nDCG@10",
        warmup_steps: int = 0,
        optimizer: str = "auto",
        regularisation: Mapping[Kind, float] | None = None,
    ) -> None:
        super().__init__(priors, metric)
        settings = {
            "loss": loss_name(loss),
            "focus": focus,
            "residual": residual,
            "learning_rate": learning_rate,
            "decay": decay,
            "metric": metric,
            "warmup_steps": warmup_steps,
            "optimizer": optimizer,
            "regularisation": dict(regularisation or {}),
        }
        self.settings = Training.parse(settings)
        self.save_hyperparameters({"priors": self.prior_specs(), **settings})
        self.objective = Objective(self.priors, self.settings, None if isinstance(loss, str) else loss)
        self.offsets, self.bias = self.objective.offsets, self.objective.bias
        self.mean_loss = MeanMetric(nan_strategy="disable")  # to look for NaN is to wait for the device
        self.validation_loss = MeanMetric()
        self.baseline, self._steps = RankingMetric(metric), StepFigures()

    @property
    def has_converged(self) -> bool:
        """Whether more epochs would change nothing."""
        return any(isinstance(optimizer, LBFGS) and optimizer.has_converged for optimizer in self.trainer.optimizers)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.takes_one_batch = False
        if self.data is None:
            return
        self.objective.take_focus(self.data.experiment.labels)
        if stage == "fit":
            self.takes_one_batch = self._optimizer_for(self.data) == "lbfgs"
            regularisation = choose_regularisation(self.priors, self._all_settings, self.data)
            self.objective.start(self.data.training_batch(self.objective, self._all_settings), regularisation)

    def forward(self, batch: Batch) -> Tensor:
        """The [queries, depth] log-odds of the batch's candidates."""
        return self.objective.logits(batch)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        """The objective: the mean loss of the batch's queries, and their part of the penalties."""
        by_query = self.objective.losses(self(batch), batch)
        if self.takes_one_batch:  # which L-BFGS evaluates many times an epoch; the last is logged
            self.mean_loss.reset()
        penalty = self.objective.penalty(batch)
        self.mean_loss.update((by_query + penalty).detach())
        if batch_idx == 0 or self.trainer.is_last_batch:  # Lightning reads the metric itself when the epoch ends
            self.log("train/loss", self.mean_loss, on_step=False, on_epoch=True, prog_bar=True, batch_size=batch.size)
        # DDP averages over processes, which makes this the whole batch's mean however unevenly it was divided.
        mean = by_query.double().sum() * (1 if self.takes_one_batch else self.trainer.world_size) / batch.size
        self._steps.log_step(self, mean, batch.size)
        return self.with_every_parameter(mean + penalty)

    def optimizer_step(self, *args: Any, **options: Any) -> None:
        # Under L-BFGS every process has all the queries, so none needs another's gradients.
        alone = getattr(self.trainer.strategy, "block_backward_sync", nullcontext)
        with alone() if self.takes_one_batch else nullcontext():
            super().optimizer_step(*args, **options)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self._steps.log_gradient(self)

    def validation_step(self, batch: Batch, batch_idx: int = 0) -> None:
        """Logs `val/METRIC` and `val/loss`, and the likelihood's own figure as `val/likelihood/METRIC`."""
        assert batch.labelled is not None
        logits = self(batch)
        self.log_metric(self.metric, "val", batch.labelled, _ranked(batch.labelled, logits))
        by_query = self.objective.losses(logits, batch)
        self.validation_loss.update(by_query[batch.targets.amax(1) > 0])
        self.log("val/loss", self.validation_loss, batch_size=len(batch))
        if self.trainer.loggers:
            self.log_metric(self.baseline, "val/likelihood", batch.labelled, batch.labelled.ranking)

    def rank(self, batch: Batch) -> tuple[Labelled, Candidates]:
        assert batch.labelled is not None
        return batch.labelled, _ranked(batch.labelled, self(batch))

    def configure_optimizers(self) -> Any:
        """L-BFGS, or Adam with a group for each prior. Every prior's `prepare` has run, so its layers exist."""
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        if self.takes_one_batch:
            return LBFGS(trainable)
        in_priors = set(self.prior_modules.parameters())
        others = [parameter for parameter in trainable if parameter not in in_priors]
        groups = [{"params": others, "lr": _OFFSETS_RATE, "name": "likelihood"}]
        for name in self.objective.trained:
            prior = self.priors[name]
            weights = [parameter for parameter in prior.parameters() if parameter.requires_grad]
            groups.append({"params": weights, "lr": self.hparams["learning_rate"] or prior.learning_rate, "name": name})
        # Under mixed precision, Lightning cannot clip a fused optimiser's gradients.
        optimiser = torch.optim.Adam(groups, fused=not self.trainer.gradient_clip_val)
        if self.settings.warmup_steps:
            trainer, settings = self.trainer, self.settings
            per_epoch = max(1, int(trainer.estimated_stepping_batches) // max(1, trainer.max_epochs or 1))
            shape = (settings.warmup_steps, trainer.max_steps, settings.decay, per_epoch)
            by_step = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate_at(step, *shape))
            return {"optimizer": optimiser, "lr_scheduler": {"scheduler": by_step, "interval": "step"}}
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, self.settings.decay)
        return {"optimizer": optimiser, "lr_scheduler": schedule}

    def on_train_start(self) -> None:
        if self.data is None:
            return
        if self.trainer.enable_autolog_hparams:  # `train` has logged its own
            config = self.data.experiment.config.model_dump(mode="json", exclude={"priors", "training", "wandb"})
            for logger in self.loggers:
                logger.log_hyperparams({"priorlab": config | {"training": self._how_it_fits()}})
        trained_on = self.data.labelled("train").as_trained_on()
        for name in self.objective.trained:
            self.priors[name].trained_on |= trained_on
            self.priors[name].fitted_with = self._how_it_fits()

    def on_train_epoch_start(self) -> None:
        for prior in self.priors.values():
            prior.train(prior.is_trainable)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        for optimizer in self.trainer.optimizers:
            if isinstance(optimizer, LBFGS):
                optimizer.take_curvatures(self.objective.parameters(), self.objective.curvatures(batch))

    def on_train_batch_end(self, *_: Any) -> None:
        self.objective.keep_scale_positive()

    def on_train_epoch_end(self) -> None:
        self.objective.require_finite()

    @property
    def _all_settings(self) -> Training:
        """With the DataModule's, and the learning rate, which a Tuner may have changed."""
        batching = self.trainer.datamodule.settings.model_dump(include=_BATCHING)  # type: ignore[attr-defined]
        return self.settings.model_copy(update=batching | {"learning_rate": self.hparams["learning_rate"]})

    def _optimizer_for(self, data: FitData) -> str:
        options = {name: getattr(self.trainer, name) for name in (*STEP_OPTIONS, "precision")}
        needs = needs_of_trainer(options, self.trainer.callbacks)  # type: ignore[attr-defined]
        if type(self).configure_optimizers is not PriorModule.configure_optimizers:
            needs.append("your configure_optimizers")
        trained = {name: self.priors[name] for name in self.objective.trained}
        chosen = choose_optimizer(self._all_settings, trained, data.labelled("train").ranking.rows.shape, needs)
        if chosen.reason:
            log.info("Fitting %s by %s.", ", ".join(trained), chosen)
        return chosen.name

    def _how_it_fits(self) -> dict[str, Any]:
        """As plain values, by which `compare` tells runs of one config apart."""
        settings = {key: value for key, value in self.hparams.items() if isinstance(value, str | int | float | None)}
        options = {key: getattr(self.trainer, key) for key in RECORDED_OPTIONS}
        batches = self._all_settings.model_dump(include=_BATCHING)
        return {
            "module": type(self).__name__,
            **batches,
            **settings,
            **options,
            "regularisation": self.settings.regularisation,
        }


class LBFGS(torch.optim.Optimizer):
    """Each step is an epoch of `fit/lbfgs.py`. It keeps no state, so a resumed fit goes on alike."""

    has_converged = False

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        super().__init__(parameters, {"lr": 1.0})  # for a LearningRateMonitor; the line search sets each step

    def take_curvatures(self, known: list[nn.Parameter], curvatures: np.ndarray) -> None:
        """Any other parameter, such as a subclass's, counts as having a curvature of 1."""
        others = [parameter for parameter in self.param_groups[0]["params"] if parameter not in set(known)]
        self._parameters = known + others
        self._curvatures = np.append(curvatures, np.ones(sum(parameter.numel() for parameter in others)))

    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        assert closure is not None
        self.has_converged = descend(closure, self._parameters, self._curvatures)


def _ranked(labelled: Labelled, logits: Tensor) -> Candidates:
    scores = logits.detach().double().cpu().numpy()
    if not np.isfinite(scores).all():
        raise PriorlabError("a prior gives scores that are not finite; in fp16, try bf16 or fp32")
    return labelled.ranking.rescored(scores, {})


def _rate_at(step: int, warmup_steps: int, steps: int, decay: float, steps_per_epoch: int) -> float:
    """As a factor."""
    if step < warmup_steps:
        return (step + 1) / (warmup_steps + 1)
    if steps > 0:
        return max(0, steps - step) / max(1, steps - warmup_steps)
    return decay ** (step // steps_per_epoch)

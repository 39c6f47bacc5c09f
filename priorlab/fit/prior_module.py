"""The LightningModule that fits priors to what a frozen likelihood gets wrong."""

import inspect
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import LearningRateFinder
from torch import Tensor, nn
from torchmetrics import MeanMetric

from priorlab import losses
from priorlab.core.candidates import Candidates
from priorlab.core.component import import_path
from priorlab.core.errors import PriorlabError, under_key
from priorlab.fit.curvature import Draw
from priorlab.fit.examples import Batch
from priorlab.fit.labelled import Labelled
from priorlab.fit.metric import RankingMetric
from priorlab.fit.module import Features, Priors, RankingModule
from priorlab.fit.solver import Problem, Solver
from priorlab.fit.watching import StepFigures
from priorlab.fit.weights.solver import LEAST_SCALE
from priorlab.posterior.composer import Composer
from priorlab.priors.parts import Shape
from priorlab.settings.sections import Training

if TYPE_CHECKING:
    from priorlab.fit.datamodule import CandidateDataModule

_OFFSETS_RATE = 0.05
_SCALE_DEVIATION = 5.0  # of the likelihood's scale, which a few queries could drive to infinity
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


class PriorModule(RankingModule):
    """Fits priors on the training queries, and logs `train/loss` and `val/METRIC`.

    The likelihood's score, and any frozen prior's, is an offset in the loss: only its scale is learned.

    Args:
        priors: By name, each an instance or a spec. They are trained in place, from the weights that they have.
        loss: listwise, pairwise, pointwise, `module:function`, or any callable; see `priorlab.losses`.
        focus: Of the listwise loss on top ranks; 0 is cross-entropy. By default 0.3, or 0 for clicks.
        residual: If false there is no offset, and the priors are fitted alone, as in the paper.
        learning_rate: Adam's; by default each prior's own.
        decay: Of the learning rate, each epoch.
        metric: What validation and test measure.
        warmup_steps: Over which the learning rate rises from 0. With a Trainer's `max_steps` it then falls to 0.
    """

    fits_on = "train"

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
    ) -> None:
        super().__init__(priors, metric)
        settings = {"loss": loss_name(loss), "focus": focus, "residual": residual}
        settings |= {"learning_rate": learning_rate, "decay": decay, "metric": metric, "warmup_steps": warmup_steps}
        self.settings = Training.parse(settings)
        self.save_hyperparameters({"priors": self.prior_specs(), **settings})
        self.given_loss = None if isinstance(loss, str) else loss
        self.focus = losses.FOCUS if focus is None else focus
        self.offsets = Composer(list(self.priors))
        self.bias = nn.Parameter(torch.zeros(()), requires_grad=self._needs_bias())
        self.mean_loss, self.baseline, self._steps = MeanMetric(), RankingMetric(metric), StepFigures()
        self.is_solved = False  # whether its optimiser is the `Solver`; known once it has met its data

    @cached_property
    def loss(self) -> losses.Loss:
        """Found on first use, so that a checkpoint loads without its loss."""
        if self.given_loss is not None:
            return self.given_loss
        with under_key("training", "loss"):
            return losses.loss_named(self.settings.loss, self.focus)

    @property
    def is_settled(self) -> bool:
        """Whether more epochs would change nothing."""
        return self.is_solved and self._solver.is_settled

    @property
    def features(self) -> Features:
        trained = [name for name, prior in self.priors.items() if prior.is_trainable]
        frozen = [name for name in self.priors if name not in trained]
        offsets, loss = frozen if self.settings.residual else [], self.settings.loss
        return Features(trained, offsets, loss == "pointwise", may_be_pooled=loss == "listwise", at_once=self.is_solved)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.settings.focus is None and self.data is not None:
            self.focus = self.data.experiment.labels.focus
            vars(self).pop("loss", None)
        self.settings = self.settings.model_copy(update={"learning_rate": self.hparams["learning_rate"]})
        may_be_solved = self.data is not None and stage == "fit" and self.can_be_solved_on(self.data)
        self.is_solved = may_be_solved and not _asks_for_steps(self.trainer)

    def forward(self, batch: Batch) -> Tensor:
        """[queries, depth] log-odds."""
        logits = self.bias.expand(batch.present.shape)
        if self.settings.residual:
            logits = logits + self.offsets(batch.columns, [name for name in self.priors if name not in batch.features])
        values = logits.new_zeros(int(batch.present.sum()))
        for name, features in batch.features.items():
            own = self.priors[name](*features)
            if name in batch.places:
                own = own.index_select(0, batch.places[name])
            if own.shape != values.shape:
                raise PriorlabError(f"the prior '{name}' must give one number a row, not shape {tuple(own.shape)}")
            values = values + own.float()
        if len(values) == logits.numel():
            return logits + values.view(logits.shape)
        return logits + logits.new_zeros(logits.shape).masked_scatter(batch.present, values)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        """The mean loss of the batch's queries, and its part of the priors' penalties."""
        by_query = self._losses(self(batch), batch)
        if self.is_solved:
            self._solver.problem = self._problem(batch)
        if batch.evidence is not None:
            by_query = by_query * batch.evidence
        self.mean_loss.update(by_query.detach())
        if batch_idx == 0 or self.trainer.is_last_batch:  # Lightning reads the metric itself when the epoch ends
            self.log("train/loss", self.mean_loss, on_step=False, on_epoch=True, prog_bar=True, batch_size=batch.size)
        # DDP averages over processes, which makes this the whole batch's mean however unevenly it was divided.
        mean = by_query.sum() * (1 if self.is_solved else self.trainer.world_size) / batch.size
        self._steps.log_step(self, mean, batch.size)
        penalty = sum(self.priors[name].penalty() for name in batch.features)
        return self.with_every_parameter(mean + penalty / batch.training_queries)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self._steps.log_gradient(self)

    def validation_step(self, batch: Batch, batch_idx: int = 0) -> None:
        """Logs `val/METRIC`, and the likelihood's own figure as `val/likelihood/METRIC`."""
        super().validation_step(batch, batch_idx)
        if self.trainer.loggers and batch.labelled:
            self.log_metric(self.baseline, "val/likelihood", batch.labelled, batch.labelled.ranking)

    def rank(self, batch: Batch) -> tuple[Labelled, Candidates]:
        assert batch.labelled is not None
        scores = self(batch).detach().double().cpu().numpy()
        if not np.isfinite(scores).all():
            raise PriorlabError("a prior gives scores that are not finite; under 16-mixed, try bf16-mixed or 32-true")
        return batch.labelled, batch.labelled.ranking.rescored(scores, {})

    def configure_optimizers(self) -> Any:
        """The `Solver` if the priors are tabular, and else Adam, with a group for each prior."""
        if self.is_solved:
            free = [module.freedom for module in self.modules() if isinstance(module, Shape)]
            self._solver = Solver([parameter for parameter in self.parameters() if parameter.requires_grad], free)
            return self._solver
        in_priors = set(self.prior_modules.parameters())
        others = [p for p in self.parameters() if p.requires_grad and p not in in_priors]
        groups = [{"params": others, "lr": _OFFSETS_RATE, "name": "likelihood"}]
        for name in self.features.trained:
            prior = self.priors[name]
            own = [parameter for parameter in prior.parameters() if parameter.requires_grad]
            groups.append({"params": own, "lr": self.hparams["learning_rate"] or prior.learning_rate, "name": name})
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
        examples = self.data.training_examples
        trained_on = examples.labelled.as_trained_on()
        for name in self.features.trained:
            self.priors[name].trained_on |= trained_on
            self.priors[name].fitted_with = self._how_it_fits(self.data.experiment.config.training)
        if self.bias.requires_grad and not self.bias.any():
            self.bias.data.fill_(examples.lists.base_log_odds())

    def on_train_epoch_start(self) -> None:
        for prior in self.priors.values():
            prior.train(prior.is_trainable)

    def on_train_batch_end(self, *_: Any) -> None:
        self.offsets.coefficients.data[0].clamp_(min=LEAST_SCALE)

    def on_train_epoch_end(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.parameters() if parameter.requires_grad):
            raise PriorlabError(
                "the loss is not finite: a feature or your own loss is NaN, or the learning rate is too high"
            )

    def _needs_bias(self) -> bool:
        """A pointwise loss, as a user's own may be, needs the base rate from somewhere."""
        if self.settings.loss in ("listwise", "pairwise"):
            return False
        return not any(prior.has_intercept and prior.is_trainable for prior in self.priors.values())

    def can_be_solved_on(self, data: "CandidateDataModule") -> bool:
        trained = [prior for prior in self.priors.values() if prior.is_trainable]
        hooks = ("forward", "training_step", "configure_optimizers")
        is_plain = all(getattr(type(self), hook) is getattr(PriorModule, hook) for hook in hooks)
        if not (trained and is_plain and self.settings.may_be_solved and all(prior.is_tabular for prior in trained)):
            return False
        return data.fits_in_one_batch

    def _problem(self, batch: Batch) -> Problem:
        """The loss averages over a query's relevant candidates, each of which is an observation."""
        observations = batch.evidence
        if observations is None:
            shares = batch.targets / batch.targets.sum(1, keepdim=True)
            observations = (1 / shares.square().sum(1)).mean().expand(len(shares))

        def loss(logits: Tensor) -> Tensor:
            return (observations * self._losses(logits, batch)).double().sum()

        def penalty() -> Tensor:
            scales = self.offsets.coefficients.square().sum() / (2 * _SCALE_DEVIATION**2)
            return scales + sum(self.priors[name].penalty() for name in batch.features)

        def noise(logits: Tensor) -> Draw:
            sharpened = logits / (1 - self.focus) + (0 if batch.counts is None else batch.counts.log())
            if batch.weighs_exposure and batch.weights is not None:
                sharpened = sharpened - batch.weights.log() / (1 - self.focus)
            chances = sharpened.masked_fill(~batch.valid, -torch.inf).softmax(1)
            roots = (chances * observations[:, None] / (1 - self.focus)).sqrt()
            return lambda signs: roots * signs - chances * (roots * signs).sum(-1, keepdim=True)

        return Problem(partial(self.forward, batch), loss, noise, penalty)

    def _how_it_fits(self, batching: Training) -> dict[str, Any]:
        """As plain values, by which `compare` tells runs of one config apart."""
        settings = {key: value for key, value in self.hparams.items() if isinstance(value, str | int | float | None)}
        options = {key: getattr(self.trainer, key) for key in RECORDED_OPTIONS}
        batches = batching.model_dump(include={"batch_size", "sample", "pool", "queries_per_epoch"})
        return {"module": type(self).__name__, **batches, **settings, **options}

    def _losses(self, logits: Tensor, batch: Batch) -> Tensor:
        if not len(logits):  # this process has no query of the batch
            return logits.sum(1)
        if batch.counts is not None:
            logits = logits + (1 - self.focus) * batch.counts.log()  # which the loss divides by 1 - focus
        if batch.weights is None:
            found = self.loss(logits, batch.targets, batch.valid)
        elif batch.weighs_exposure and self.settings.loss == "listwise":
            # The likelihood of the clicks themselves, which varies far less than their weighted sum does.
            found = self.loss(logits - batch.weights.log(), batch.targets, batch.valid)
        elif _takes_weights(self.loss):
            found = self.loss(logits, batch.targets, batch.valid, weights=batch.weights)
        else:
            raise PriorlabError("these labels have weights, so the loss must take the keyword `weights`")
        if found.shape not in ((), (len(logits),)):
            raise PriorlabError(f"a loss must give one value a query, or their mean, not shape {tuple(found.shape)}")
        return found.expand(len(logits))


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


def _takes_weights(loss: losses.Loss) -> bool:
    parameters = inspect.signature(loss.forward if isinstance(loss, nn.Module) else loss).parameters
    return "weights" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _asks_for_steps(trainer: Trainer) -> bool:
    """Whether it has a setting that only Adam's many steps can heed."""
    overfits = trainer.overfit_batches  # type: ignore[attr-defined]
    is_limited = overfits or isinstance(trainer.limit_train_batches, int) or trainer.max_steps > 0
    finds_rate = any(isinstance(own, LearningRateFinder) for own in trainer.callbacks)  # type: ignore[attr-defined]
    return bool(is_limited or trainer.limit_train_batches < 1 or finds_rate or trainer.gradient_clip_val)


def _rate_at(step: int, warmup_steps: int, steps: int, decay: float, steps_per_epoch: int) -> float:
    """As a factor."""
    if step < warmup_steps:
        return (step + 1) / (warmup_steps + 1)
    if steps > 0:
        return max(0, steps - step) / max(1, steps - warmup_steps)
    return decay ** (step // steps_per_epoch)

"""What fitting the priors minimises, under either optimiser:

    ( Σ_q w_q · loss_q(a·s + Σ u_m) + Σ penalty_m ) / Σ_q w_q

The likelihood's score `s` is an offset, of which only the scale `a` is learned. `w_q` is a query's observations.
"""

import inspect
import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from priorlab import losses
from priorlab.core.errors import PriorlabError, under_key
from priorlab.fit.batch import Batch
from priorlab.fit.lbfgs import assign, flattened, minimise
from priorlab.labels.base import Labels
from priorlab.posterior.composer import LEAST_SCALE, Composer
from priorlab.priors.base import Prior, look_up
from priorlab.priors.hooks import Pretrained
from priorlab.priors.parts import Kind, Offsets, Regularised
from priorlab.settings.sections import Training

_DRAWS = 4
_SCALE_DEVIATION = 5.0  # of the likelihood's scale, which a few queries could drive to infinity


class Objective:
    """Of the `settings` it reads the loss, its focus, and `residual`. `loss` is the callable, if they only name it."""

    def __init__(self, priors: Mapping[str, Prior], settings: Training, loss: losses.Loss | None = None) -> None:
        self.priors, self.settings, self._given_loss = priors, settings, loss
        self.focus = losses.FOCUS if settings.focus is None else settings.focus
        self.offsets = Composer(list(priors))  # the scales of the likelihood, and of each frozen prior
        # A pointwise loss, as a user's own may be, needs the base rate from somewhere.
        has_intercept = any(isinstance(prior, Pretrained) and prior.is_trainable for prior in priors.values())
        needs_bias = settings.loss not in ("listwise", "pairwise") and not has_intercept
        self.bias = nn.Parameter(torch.zeros(()), requires_grad=needs_bias)

    def take_focus(self, labels: Labels) -> None:
        if self.settings.focus is None:
            self.focus = labels.focus

    @cached_property
    def loss(self) -> losses.Loss:
        """Found on first use, so that a checkpoint loads without its loss."""
        with under_key("training", "loss"):
            return self._given_loss or losses.loss_named(self.settings.loss)

    @property
    def trained(self) -> list[str]:
        return [name for name, prior in self.priors.items() if prior.is_trainable]

    @property
    def frozen(self) -> list[str]:
        """Those whose scores are offsets too."""
        return [name for name, prior in self.priors.items() if self.settings.residual and not prior.is_trainable]

    def parameters(self) -> list[nn.Parameter]:
        of_priors = [parameter for prior in self.priors.values() for parameter in prior.parameters()]
        return [
            parameter for parameter in (self.offsets.coefficients, self.bias, *of_priors) if parameter.requires_grad
        ]

    def regularised_parts(self) -> list[Regularised]:
        modules = [module for name in self.trained for module in self.priors[name].modules()]
        return [module for module in modules if isinstance(module, Regularised) and module.is_in_use]

    def start(self, batch: Batch, regularisation: Mapping[Kind, float]) -> None:
        """Set the penalties for these training queries. A new bias starts at the log-odds of being relevant."""
        parts = self.regularised_parts()
        offsets = sum(len(part.keys) for part in parts if isinstance(part, Offsets) and part.kind == "documents")
        for part in parts:
            part.documents = offsets or math.inf
            part.regularisation = regularisation.get(part.kind, 1.0)
            part.queries, part.observations = max(1, batch.role_size), batch.observations
        if self.bias.requires_grad and not self.bias.any():
            rate = np.clip(np.count_nonzero(batch.targets) / np.count_nonzero(batch.valid), 1e-6, 1 - 1e-6)
            self.bias.data.fill_(float(np.log(rate / (1 - rate))))

    def keep_scale_positive(self) -> None:
        self.offsets.coefficients.data[0].clamp_(min=LEAST_SCALE)

    def require_finite(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise PriorlabError(
                "the loss is not finite: a feature or your own loss is NaN, or the learning rate is too high"
            )

    def logits(self, batch: Batch) -> Tensor:
        """[queries, depth] log-odds."""
        logits = self.bias.expand(batch.rows.shape)
        if self.settings.residual:
            logits = logits + self.offsets(batch.columns, self.frozen)
        for name in batch.features:
            logits = logits + self.scores(name, batch)
        return logits

    def scores(self, name: str, batch: Batch) -> Tensor:
        """Of a prior in training: [queries, depth], with 0 at padding."""
        features = batch.features[name]
        values = self.priors[name](*features).float()
        if values.shape != features[0].shape[:1]:
            raise PriorlabError(f"the prior '{name}' must give one number a row, not shape {tuple(values.shape)}")
        return look_up(torch.cat([values.new_zeros(1), values]), batch.places[name] + 1)

    def losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """Each query's, times its weight."""
        if self.settings.loss == "listwise":
            return listwise_losses(logits, batch, self.focus)
        if not len(logits):  # this process has no query of the batch
            return logits.sum(1)
        if batch.weights is None:
            found = self.loss(logits, batch.targets, batch.valid)
        elif _takes_weights(self.loss):
            found = self.loss(logits, batch.targets, batch.valid, weights=batch.weights)
        else:
            raise PriorlabError("these labels have weights, so the loss must take the keyword `weights`")
        if found.shape not in ((), (len(logits),)):
            raise PriorlabError(f"a loss must give one value a query, or their mean, not shape {tuple(found.shape)}")
        return found * batch.query_weights

    def penalty(self, batch: Batch) -> Tensor:
        """For one observation."""
        scales = self.offsets.coefficients.square().sum() / (2 * _SCALE_DEVIATION**2)
        return (scales + sum(self.priors[name].penalty() for name in batch.features)) / batch.observations

    def minimise(self, batch: Batch) -> bool:
        """One epoch of L-BFGS. It says whether the parameters have converged."""
        has_converged = minimise(lambda: self(batch), self.parameters(), self.curvatures(batch))
        self.keep_scale_positive()
        return has_converged

    @torch.enable_grad()
    def curvatures(self, batch: Batch) -> np.ndarray:
        """Roughly the second derivative along each number of `parameters`, by which L-BFGS scales its steps.

        The loss's is the sum of its queries' squared gradients, which random signs estimate. The penalty's is its
        gradient over the weight.
        """
        parameters, random = self.parameters(), torch.Generator().manual_seed(0)
        by_query = self.losses(self.logits(batch), batch)
        of_loss = 0.0
        for _ in range(_DRAWS):
            signs = 2 * torch.randint(2, by_query.shape, generator=random).to(by_query) - 1
            of_loss += _gradient(by_query @ signs, parameters) ** 2 / (_DRAWS * len(batch))
        weights = flattened(parameters)
        sizes = np.abs(weights) + 1e-3
        assign(parameters, sizes)
        of_penalty = np.abs(_gradient(self.penalty(batch), parameters)) / sizes
        assign(parameters, weights)
        return of_loss + of_penalty + 1 / batch.observations

    def __call__(self, batch: Batch) -> Tensor:
        return self.losses(self.logits(batch), batch).double().mean() + self.penalty(batch)


def listwise_losses(logits: Tensor, batch: Batch, focus: float) -> Tensor:
    """Each query's, times its weight. It fits the priors by default, and λ always."""
    weights = batch.weights
    if batch.weighs_exposure and weights is not None:
        # The likelihood of the clicks themselves, which varies far less than their weighted sum does.
        logits, weights = logits - weights.log(), None
    if batch.counts is not None:
        # A candidate's probability p becomes count·p, which its weight undoes in the loss's p^focus.
        log_counts = batch.counts.log()
        logits = logits + (1 - focus) * log_counts
        weights = torch.exp(-focus * log_counts) * (1 if weights is None else weights)
    return losses.listwise(logits, batch.targets, batch.valid, focus, weights=weights) * batch.query_weights


def _gradient(value: Tensor, parameters: list[nn.Parameter]) -> np.ndarray:
    return flattened(torch.autograd.grad(value, parameters, retain_graph=True, materialize_grads=True))


def _takes_weights(loss: losses.Loss) -> bool:
    parameters = inspect.signature(loss.forward if isinstance(loss, nn.Module) else loss).parameters
    return "weights" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())

"""Ranking losses.

A loss is any callable `loss(logits, targets, valid)` on [queries, depth] tensors that gives one value a query.
`logits` are the posterior's log-odds, targets are 0 or more, and `valid` marks the candidates that count. Labels with
weights need a loss that also takes the keyword `weights`.

Your loss fits only the priors: λ always uses the listwise loss, so that it stays in log-odds. A config or a checkpoint
cannot rebuild a partial, a lambda or an object, so pass `loss=` again to continue training with one.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from priorlab.core.component import import_named

Loss = Callable[..., Tensor]
FOCUS = 0.3
LOG_TYPICAL_PROBABILITY = -math.log(30)  # where the gradient equals cross-entropy's, which penalties are sized for
_MOST_POSITIVES = 64  # of a query, in pairs


def listwise(
    logits: Tensor, targets: Tensor, valid: Tensor, focus: float = FOCUS, *, weights: Tensor | None = None
) -> Tensor:
    """Softmax cross-entropy, in which a relevant document counts by its softmax probability to the power `focus`.

    Plain cross-entropy (focus 0) is dominated by relevant documents far down the list, and lifts them at the cost of
    the top ranks. This loss is the pseudo-spherical scoring rule, which is proper, so the logits are still log-odds.
    """
    log_probabilities = (logits / (1 - focus)).masked_fill(~valid, -1e30).log_softmax(1)
    rewards = log_probabilities
    if focus:
        rewards = torch.expm1(focus * (log_probabilities - LOG_TYPICAL_PROBABILITY)) / focus
    if weights is not None:
        rewards = weights * rewards
    # The divisor leaves the weights out: they would cancel wherever a query has one positive.
    return -(targets * rewards).sum(1) / targets.sum(1).clamp(min=1e-12)


def pairwise(logits: Tensor, targets: Tensor, valid: Tensor, *, weights: Tensor | None = None) -> Tensor:
    """The mean logistic loss of the pairs whose targets differ. A pair has the weight of its better document."""
    most_positives = int((targets > 0).sum(1).max()) if len(targets) else 0
    better = targets.argsort(dim=1, descending=True, stable=True)[:, : min(most_positives, _MOST_POSITIVES)]
    is_pair = (targets.gather(1, better)[:, :, None] > targets[:, None]) & valid[:, None]
    losses = functional.softplus(logits[:, None] - logits.gather(1, better)[:, :, None])
    if weights is not None:
        losses = weights.gather(1, better)[:, :, None] * losses
    return torch.where(is_pair, losses, 0).sum((1, 2)) / is_pair.sum((1, 2)).clamp(min=1)


def pointwise(logits: Tensor, targets: Tensor, valid: Tensor, *, weights: Tensor | None = None) -> Tensor:
    """Binary cross-entropy, summed over a query's candidates."""
    losses = functional.binary_cross_entropy_with_logits(logits, targets.clamp(max=1), weights, reduction="none")
    return torch.where(valid, losses, 0).sum(1)


BUILT_IN: dict[str, Loss] = {"listwise": listwise, "pairwise": pairwise, "pointwise": pointwise}


def loss_named(name: str) -> Loss:
    """A built-in loss, or your own as `module:function`."""
    return BUILT_IN.get(name) or import_named(name)

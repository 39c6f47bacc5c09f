"""Ranking losses. Each takes [queries, depth] logits, gains (0 or more) and a mask, and gives one value a query."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
FOCUS = 0.3
_LOG_TYPICAL_SHARE = -math.log(30)  # where the gradient equals cross-entropy's, which penalties are sized for
_MOST_POSITIVES = 64  # of a query, in pairs


def listwise(logits: Tensor, gains: Tensor, valid: Tensor, focus: float = FOCUS) -> Tensor:
    """Softmax cross-entropy against the gains' shares, in which a relevant document counts by share ** focus.

    Plain cross-entropy (focus 0) is ruled by relevant documents far down the list, and buys their rise with the
    top ranks. This is the pseudo-spherical score: it is proper, so the logits are still log-odds.
    """
    log_shares = (logits / (1 - focus)).masked_fill(~valid, -1e30).log_softmax(1)
    rewards = torch.expm1(focus * (log_shares - _LOG_TYPICAL_SHARE)) / focus if focus else log_shares
    return -(gains * rewards).sum(1) / gains.sum(1).clamp(min=1e-12)


def pairwise(logits: Tensor, gains: Tensor, valid: Tensor) -> Tensor:
    """The mean logistic loss of the pairs whose gains differ."""
    count = min(_MOST_POSITIVES, int((gains > 0).sum(1).max())) if len(gains) else 0
    high, place = (part[:, :count] for part in gains.sort(dim=1, descending=True, stable=True))
    is_pair = (high[:, :, None] > gains[:, None]) & valid[:, None]
    losses = functional.softplus(logits[:, None] - logits.gather(1, place)[:, :, None])
    return (losses * is_pair).sum((1, 2)) / is_pair.sum((1, 2)).clamp(min=1)


def pointwise(logits: Tensor, gains: Tensor, valid: Tensor) -> Tensor:
    """Binary cross-entropy, summed over a query's candidates."""
    losses = functional.binary_cross_entropy_with_logits(logits, gains.clamp(max=1), reduction="none")
    return torch.where(valid, losses, 0).sum(1)


def loss_named(name: str, focus: float) -> Loss:
    losses: dict[str, Loss] = {"listwise": partial(listwise, focus=focus), "pairwise": pairwise, "pointwise": pointwise}
    return losses[name]

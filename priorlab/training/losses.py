"""Ranking losses. Each takes [queries, depth] logits, gains (0 or more) and a mask, and gives one value a query."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
_MOST_POSITIVES = 64  # of a query, in pairs


def listwise(logits: Tensor, gains: Tensor, valid: Tensor) -> Tensor:
    """Cross-entropy between the softmax of the logits and the gains' shares."""
    log_shares = logits.masked_fill(~valid, -1e30).log_softmax(1)
    return -(gains * log_shares).sum(1) / gains.sum(1).clamp(min=1e-12)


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


LOSSES: dict[str, Loss] = {"listwise": listwise, "pairwise": pairwise, "pointwise": pointwise}

"""A prior's weights: putting saved ones in place, freezing them and copying them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor

from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError

if TYPE_CHECKING:
    from priorlab.priors.base import Prior

P = TypeVar("P", bound="Prior")
_SAMPLE = 1024  # documents that `prepare` is shown when it is only wanted for its layers


@dataclass
class _Waiting:
    """Saved weights of layers that `prepare` makes, which it cannot do before there is a corpus."""

    weights: Mapping[str, Tensor]
    is_frozen: bool = False


def restore(prior: "Prior", weights: Mapping[str, Tensor]) -> None:
    prior.is_prepared = True
    if weights.keys() <= prior.state_dict().keys():
        _load(prior, weights)
        return
    vars(prior)["_waiting"] = _Waiting(weights)
    if hasattr(prior, "corpus"):
        make_saved_layers(prior)


def make_saved_layers(prior: "Prior") -> None:
    """Give a bound prior the weights that are waiting for it, if any are."""
    waiting = vars(prior).pop("_waiting", None)
    if waiting is None:
        return
    count = len(prior.corpus)
    rows = np.arange(0, count, max(1, count // _SAMPLE))
    prior.prepare(rows, Context.single().repeated(len(rows)))
    try:
        _load(prior, waiting.weights)
    except RuntimeError as error:
        raise PriorlabError(f"the saved weights do not fit {type(prior).__name__}; has it changed? {error}") from None
    if waiting.is_frozen:
        freeze(prior)


def weights_of(prior: "Prior") -> Mapping[str, Tensor]:
    waiting = vars(prior).get("_waiting")
    return waiting.weights if waiting else prior.state_dict()


def freeze(prior: P) -> P:
    if waiting := vars(prior).get("_waiting"):
        waiting.is_frozen = True
    return prior.eval().requires_grad_(False)


def copy_of(prior: P) -> P:
    """With weights of its own. The data that it is bound to is not copied."""
    data = [vars(prior)[name] for name in ("evidence", "corpus") if name in vars(prior)]
    return copy.deepcopy(prior, {id(part): part for part in data})


def _load(prior: "Prior", weights: Mapping[str, Tensor]) -> None:
    """Tables take their saved sizes."""
    for name, tensor in prior.state_dict(keep_vars=True).items():
        if name in weights and (tensor.shape, tensor.dtype) != (weights[name].shape, weights[name].dtype):
            tensor.data = torch.empty_like(weights[name], device=tensor.device)
    prior.load_state_dict(weights)

"""The listwise loss as a function of all the parameters of a user's own composer, by autograd."""

import numpy as np
import torch
from torch import Tensor

from priorlab.core.arrays import query_chunks
from priorlab.fit.lists import Lists
from priorlab.losses import listwise
from priorlab.posterior.composer import Composer


def set_parameters(composer: Composer, values: np.ndarray) -> None:
    parameters = list(composer.parameters())
    for parameter, own in zip(parameters, torch.tensor(values).split([p.numel() for p in parameters]), strict=True):
        parameter.data.copy_(own.view(parameter.shape))


class ComposerObjective:
    """Over some informative queries of the lists."""

    def __init__(self, lists: Lists, queries: np.ndarray, composer: Composer) -> None:
        self.lists, self.queries, self.composer = lists, queries, composer
        self._chunks = [queries[chunk] for chunk in query_chunks((len(queries), lists.targets.shape[1]))]

    @torch.enable_grad()
    def __call__(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean loss and its gradient."""
        set_parameters(self.composer, values)
        total, gradient = 0.0, np.zeros(len(values))
        for queries in self._chunks:
            loss = self._losses(queries).sum() / len(self.queries)
            parts = torch.autograd.grad(loss, list(self.composer.parameters()), materialize_grads=True)
            total += loss.item()
            gradient += np.concatenate([part.double().flatten() for part in parts])
        return total, gradient

    @torch.no_grad()
    def losses(self, values: np.ndarray) -> np.ndarray:
        """Of each query."""
        set_parameters(self.composer, values)
        return np.concatenate([self._losses(queries).double() for queries in self._chunks])

    def _losses(self, queries: np.ndarray) -> Tensor:
        lists = self.lists
        logits = self.composer(torch.tensor(lists.columns[queries])) + torch.tensor(lists.log_offsets(queries))
        targets, valid = torch.tensor(lists.targets[queries]), torch.tensor(lists.valid[queries])
        return listwise(logits, targets, valid, lists.focus, weights=torch.tensor(lists.label_weights(queries)))

"""How strongly each kind of parameter is penalised, chosen on held-out queries."""

from collections.abc import Mapping

import numpy as np
import torch

from priorlab.core.console import progress
from priorlab.fit.data import FitData
from priorlab.fit.lbfgs import assign, flattened
from priorlab.fit.objective import Objective
from priorlab.metrics.significance import paired
from priorlab.priors.base import Prior
from priorlab.priors.parts import KINDS, Kind
from priorlab.settings.sections import Training

_WEAKER = (1 / 4, 1 / 16, 1 / 64, 1 / 256)  # than the first strength, which is 1
_SIGNIFICANCE = 0.01  # one-sided, and strict: what a table memorises may not last
_ROUNDING = 1e-4  # of the loss


def choose_regularisation(priors: Mapping[str, Prior], settings: Training, data: FitData) -> dict[Kind, float]:
    """Each kind that the settings leave open is relaxed in turn, for as long as that surely lowers the loss on dev.

    It always takes the tabular priors, L-BFGS and the listwise loss, so that no setting of the fit changes it. The
    priors keep the weights that they came with, and those play no part.
    """
    tabular = {name: prior for name, prior in priors.items() if prior.is_tabular or not prior.is_trainable}
    listwise = Training(focus=settings.focus, residual=settings.residual, pool=settings.pool)
    objective = Objective(tabular, listwise)
    objective.take_focus(data.experiment.labels)
    in_use = {part.kind for part in objective.regularised_parts()}
    chosen = {kind: 1.0 for kind in KINDS if kind in in_use} | settings.regularisation
    free = [kind for kind in chosen if kind not in settings.regularisation]
    if not free or not len(data.partition.dev):
        return chosen

    train, dev = data.training_batch(objective, listwise), data.held_out_batch(objective, listwise.pool)
    if len(dev) < 2:
        return chosen
    parameters = objective.parameters()
    given_weights = flattened(parameters)
    for name in objective.trained:
        for parameter in tabular[name].parameters():
            parameter.data.zero_()

    def dev_losses(regularisation: dict[Kind, float]) -> np.ndarray:
        objective.start(train, regularisation)
        objective.minimise(train)
        with torch.no_grad():
            return objective.losses(objective.logits(dev), dev).double().numpy()

    losses, weights = dev_losses(chosen), flattened(parameters)
    for kind in progress(free, "Choosing the penalties"):
        for strength in _WEAKER:
            tried = dev_losses(chosen | {kind: strength})
            gain = paired(losses, tried)
            if not (gain.mean > _ROUNDING and gain.p / 2 < _SIGNIFICANCE):
                assign(parameters, weights)
                break
            chosen[kind], losses, weights = strength, tried, flattened(parameters)
    assign(parameters, given_weights)
    return chosen

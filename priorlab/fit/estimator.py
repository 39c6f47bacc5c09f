"""One fit of some priors on one partition: the estimator that cross-fitting wraps."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from priorlab.core.component import built_in_name
from priorlab.fit.data import FitData
from priorlab.fit.objective import Objective
from priorlab.fit.overrides import Overrides
from priorlab.priors.base import Prior
from priorlab.priors.text.base import TextPrior
from priorlab.settings.sections import Training

LogEpoch = Callable[[dict[str, float]], None]


@dataclass(frozen=True)
class Fit:
    priors: Mapping[str, Prior]  # those that are frozen are offsets
    data: FitData
    settings: Training  # which name the optimiser and every strength
    overrides: Overrides
    checkpoint: Path  # that a Trainer resumes from
    log_epoch: LogEpoch

    @property
    def stops_by_dev(self) -> bool:
        """Tabular priors are held back by their penalties instead, so that their result is the objective's least."""
        return not all(prior.is_tabular for prior in self.priors.values() if prior.is_trainable)

    @property
    def needs_a_trainer(self) -> bool:
        settings = self.settings
        has_hardware = settings.devices * settings.nodes > 1 or settings.accelerator == "cuda"
        has_options = settings.precision != "auto" or self.overrides.need_a_trainer
        return settings.optimizer == "adam" or self.stops_by_dev or has_hardware or has_options


def fit_without_trainer(fit: Fit) -> None:
    """What a `PriorModule` does under L-BFGS, without the seconds that importing Lightning takes."""
    objective = Objective(fit.priors, fit.settings, fit.overrides.loss)
    objective.take_focus(fit.data.experiment.labels)
    batch = fit.data.training_batch(objective, fit.settings)
    objective.start(batch, fit.settings.regularisation)
    for epoch in range(1, fit.settings.epochs + 1):
        has_converged = objective.minimise(batch)
        objective.require_finite()
        with torch.no_grad():
            fit.log_epoch({"epoch": epoch, "loss": objective(batch).item()})
        if has_converged:
            break
    trained_on = fit.data.labelled("train").as_trained_on()
    for name in objective.trained:
        fit.priors[name].trained_on |= trained_on


@contextmanager
def threads_for(priors: Mapping[str, Prior]) -> Iterator[None]:
    """The built-in tabular priors gain nothing from more than one, and on a busy machine lose several times over."""
    before = torch.get_num_threads()
    if all(built_in_name(prior) and not isinstance(prior, TextPrior) for prior in priors.values()):
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)

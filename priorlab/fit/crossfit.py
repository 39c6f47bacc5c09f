"""Fit a partition's priors: a version without each fold of dev, to score that fold, and then one on everything."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from priorlab.core.console import detail, log, notice, progress
from priorlab.fit.data import FitData, NothingToLearnError
from priorlab.fit.estimator import Fit, fit_without_trainer, threads_for
from priorlab.fit.optimizer import choose_optimizer, needs_of_trainer
from priorlab.fit.overrides import Overrides
from priorlab.fit.plan import halves
from priorlab.fit.regularisation import choose_regularisation
from priorlab.labels.splits import Part, Partition
from priorlab.priors.base import Prior, may_learn
from priorlab.priors.state import copy_of, freeze
from priorlab.settings.sections import Training

Priors = dict[str, Prior]
Group = tuple[str, ...]  # the priors that are fitted together


@dataclass(frozen=True)
class CrossFit:
    data: FitData
    overrides: Overrides
    folder: Path  # of the checkpoints that a second run resumes from
    is_served: bool = False  # if so, it says what it chooses
    log_epoch: Callable[[list[str], dict[str, float]], None] = lambda names, figures: None
    # What each group's first fit chose, and its others keep: the optimiser, the regularisation and the epochs.
    _chosen: dict[Group, Training] = field(default_factory=dict)

    def run(self, untrained: Mapping[str, Prior]) -> Priors:
        """Trained and frozen copies."""
        partition = self.data.partition
        learning = [name for name, prior in untrained.items() if may_learn(prior)]
        if not learning or not partition.folds:
            return self._fit(untrained, self.data, "all", self.overrides, is_first=True)
        if self.is_served:
            detail(partition.how_dev_is_scored)

        costly = [name for name in learning if _is_costly(untrained[name])]
        cheap = {name: prior for name, prior in untrained.items() if name not in costly}
        fresh = self.overrides.unlogged()
        versions: dict[str, list[Prior]] = {}
        if len(costly) < len(learning):
            fitted = self._held_out(
                cheap, partition.folds, "fold", self.overrides.copied() if costly else self.overrides
            )
            versions |= {name: [priors[name] for priors in fitted] for name in learning if name in cheap}
        if costly:
            fitted = self._held_out(untrained, halves(partition), "half", self.overrides)
            versions |= {name: [priors[name] for priors in fitted] for name in costly}

        everything = Partition(partition.train, Part.empty(self.data.experiment.collection), partition.test)
        served = self._fit(untrained, self.data.of_fold(everything), "all", fresh, is_first=False)
        for name in learning:
            served[name].held_out = tuple(versions[name])
        return served

    def _held_out(
        self, untrained: Mapping[str, Prior], folds: list[Part], label: str, watched: Overrides
    ) -> list[Priors]:
        """A version without each fold. The last, which has the latest queries, goes first and makes the choices."""
        fresh = watched.unlogged()
        fitted: dict[int, Priors] = {}
        for number in progress(range(len(folds) - 1, -1, -1), "Fitting the folds"):
            data, is_first = self.data.of_fold(self.data.partition.holding_out(folds[number])), not fitted
            overrides = watched if is_first else fresh.copied()
            fitted[number] = self._fit(untrained, data, f"{label}-{number}", overrides, is_first)
        return [fitted[number] for number in range(len(folds))]

    def _fit(
        self, untrained: Mapping[str, Prior], data: FitData, label: str, overrides: Overrides, is_first: bool
    ) -> Priors:
        """Each group in turn, with those before it as offsets."""
        config = data.experiment.config
        torch.manual_seed(config.seed)
        priors = {
            name: prior if prior.loaded_from and not may_learn(prior) else copy_of(prior)
            for name, prior in untrained.items()
        }
        data.prepared(priors)
        groups = _groups(priors, config.training.joint)
        for number, group in enumerate(groups):
            members = {name: prior for name, prior in priors.items() if name in group or not prior.is_trainable}
            if not config.training.joint:
                members = {name: priors[name] for name in group}
            is_new = group not in self._chosen
            theirs = overrides if group == groups[-1] else overrides.copied()
            log_epoch = partial(self.log_epoch, list(group)) if is_first and is_new else lambda figures: None
            try:
                with threads_for(members):
                    if is_new:
                        self._chosen[group] = self._choose(group, members, data)
                    checkpoint = self.folder / label / f"{number}.safetensors"
                    best_epoch = _run(Fit(members, data, self._chosen[group], theirs, checkpoint, log_epoch))
                if is_new and best_epoch:
                    self._chosen[group] = self._chosen[group].model_copy(update={"epochs": best_epoch})
            except NothingToLearnError as error:
                notice(str(error))
            for name in group:
                freeze(priors[name].cpu())
        return {name: freeze(prior.cpu()) for name, prior in priors.items()}

    def _choose(self, group: Group, members: Priors, data: FitData) -> Training:
        settings, trained = data.experiment.config.training, {name: members[name] for name in group}
        needs = needs_of_trainer(self.overrides.options, self.overrides.callbacks)
        if any(map(_is_costly, data.experiment.priors.values())) and not any(map(_is_costly, trained.values())):
            settings = settings.without_steps()  # which are meant for the costly priors
        shape = len(self.data.partition.train), data.labelled("train").ranking.depth
        optimizer = choose_optimizer(settings, trained, shape, needs)
        if self.is_served:
            log.info(f"Fitting {', '.join(group)} on {shape[0]:,} queries, by {optimizer}.")
        regularisation = choose_regularisation(members, settings, data)
        if self.is_served and regularisation:
            listed = ", ".join(f"{kind} {strength:g}" for kind, strength in regularisation.items())
            detail(f"Regularisation, chosen on {len(data.partition.dev):,} held-out queries: {listed}.")
        return settings.model_copy(update={"optimizer": optimizer.name, "regularisation": regularisation})


def _is_costly(prior: Prior) -> bool:
    """Whether it has, or may yet make, weights that are not tabular."""
    return may_learn(prior) and not prior.is_tabular and (prior.is_trainable or not prior.reads_labels)


def _groups(priors: Priors, is_joint: bool) -> list[Group]:
    """The tabular priors come first, so that no other prior changes them."""
    trainable = [name for name, prior in priors.items() if prior.is_trainable]
    if not is_joint:
        return [(name,) for name in trainable]
    tabular = tuple(name for name in trainable if priors[name].is_tabular)
    others = tuple(name for name in trainable if name not in tabular)
    return [group for group in (tabular, others) if group]


def _run(fit: Fit) -> int:
    """It gives the epoch that was kept, or 0 for the last."""
    if not fit.needs_a_trainer:
        fit_without_trainer(fit)
        return 0
    from priorlab.fit.trainer import fit_under_trainer

    return fit_under_trainer(fit)

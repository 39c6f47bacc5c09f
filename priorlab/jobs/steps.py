"""The steps of `train`: the priors of each partition, then their stages, then the run's files."""

import gc
from dataclasses import replace
from functools import partial

from priorlab.core.console import log
from priorlab.core.errors import PriorlabError
from priorlab.evaluate.evaluation import Assignment, evaluate_parts
from priorlab.evaluate.weights_table import weights_table
from priorlab.fit.by_hand import assume_shapes
from priorlab.fit.datamodule import CandidateDataModule
from priorlab.fit.experiment import Experiment, open_priors
from priorlab.fit.reuse import for_partition, remember_training
from priorlab.fit.saving import write_run
from priorlab.jobs.draft import Draft, input_files
from priorlab.jobs.fit_priors import fit_priors
from priorlab.jobs.fit_stages import StageFit, fit_stages
from priorlab.jobs.trainer import Additions
from priorlab.posterior.model import Model, model_folder
from priorlab.priors.base import load_checked_prior, may_learn
from priorlab.priors.conformance import check_own_priors
from priorlab.priors.prior_set import PriorSet
from priorlab.runs.tracking import CURVES, Tracker, tracking

_MANY_CANDIDATES = 5_000_000


def fit_run(experiment: Experiment, draft: Draft, additions: Additions, notices: list[str]) -> None:
    """`notices` goes on filling while this works."""
    config, out = experiment.config, draft.out
    wandb, settings = config.wandb.named_after(out.name), config.model_dump(mode="json")
    try:
        with tracking(draft.folder, wandb, "train", settings, out.parent, additions.loggers) as tracker:
            for message in notices:
                log.debug(message)
            fit_all_priors(experiment, draft, replace(additions, loggers=tracker.loggers), tracker)
            if len(experiment.collection.queries) * experiment.pipeline.retrieve.depth > _MANY_CANDIDATES:
                gc.collect()  # a Trainer's reference cycles still hold their features
            log.info("Fitting the stages on dev." if experiment.has_labels else "Measuring the spread of the scores.")
            folds = [_fit_model(experiment, number, draft, []) for number in range(1, len(experiment.partitions))]
            models = [_fit_model(experiment, 0, draft, folds), *folds]
            check_own_priors(models[0].priors.priors, experiment.collection)
            _report(models[0], experiment, tracker)
            write_run(draft.folder, out.name, config, experiment.source, models, notices, additions.record())
            tracker.artifact("priors", draft.folder / "priors")
    except PriorlabError:
        draft.discard_if_empty()
        raise
    draft.publish(input_files(config))


def fit_all_priors(experiment: Experiment, draft: Draft, additions: Additions, tracker: Tracker | None) -> None:
    """Without a tracker, this process only does its part of each batch. Only the served model's fit has loggers."""
    for_folds = [replace(additions.for_another_fit(), loggers=()) for _ in experiment.partitions[1:]]
    for number, own_additions in enumerate([additions, *for_folds]):
        done = draft.work / f"{number}.done"
        if not done.exists():
            _fit_partition(experiment, number, draft, own_additions, tracker)
            if tracker:
                done.touch()


def _fit_partition(
    experiment: Experiment, number: int, draft: Draft, additions: Additions, tracker: Tracker | None
) -> None:
    config, partition = experiment.config, experiment.partitions[number]
    folder = model_folder(draft.folder, number)
    specs = {name: for_partition(spec, experiment.source, number, partition) for name, spec in config.priors.items()}
    priors = open_priors(specs, experiment.instances, config.seed)
    remember_training(priors, specs)
    if not experiment.has_labels:
        assume_shapes(PriorSet.bound(priors, experiment.collection.evidence).priors)
    if any(map(may_learn, priors.values())):
        log.info(f"Fitting the priors of fold {number}." if number else "Fitting the priors.")
    data = CandidateDataModule.of(experiment, fold=number or None)
    if tracker is None:
        fit_priors(priors, data, additions, draft.work / str(number), lambda *_: None)
        return
    (folder / CURVES).unlink(missing_ok=True)  # a checkpoint tells its epochs again
    fit_priors(priors, data, additions, draft.work / str(number), partial(tracker.epoch, number))
    if number == 0:  # here, since what saving loses cannot be seen afterwards
        check_own_priors(priors, experiment.collection)
    for name, prior in priors.items():
        prior.save(folder / "priors" / name)


def _fit_model(experiment: Experiment, number: int, draft: Draft, folds: list[Model]) -> Model:
    """Fit the stages around the saved priors, just as a later load will find them."""
    config, collection, pipeline = experiment.config, experiment.collection, experiment.pipeline
    folder, data = model_folder(draft.folder, number), CandidateDataModule.of(experiment, fold=number or None)
    priors = data.attach({name: load_checked_prior(folder / "priors" / name) for name in config.priors})
    model = Model(priors, pipeline.unfitted(), pipeline.without_priors(), data.partition)
    how = StageFit(config.seed, config.training.metric, data.curve)
    request, targets = data.labelled("dev").request, data.labelled("dev").targets
    del data  # each pipeline finds its own candidates
    for own, of_folds in (
        (model.posterior, [f.posterior for f in folds]),
        (model.baseline, [f.baseline for f in folds]),
    ):
        own.bind(collection)
        own.check_stages(request)
        fit_stages(own, request, targets, replace(how, folds=of_folds))
    return model


def _report(model: Model, experiment: Experiment, tracker: Tracker) -> None:
    weights: dict[str, float] = {}
    for stage, fuse in model.posterior.fusions.items():
        weights |= {f"lambda/{stage}/{name}": weight for name, weight in fuse.composer.weights.items()}
    tracker.figures(weights)
    tracker.table("weights", weights_table(model, experiment.has_labels))
    if tracker.loggers and model.partition.dev.split:
        assignments = [Assignment(model, model.partition.dev)]
        dev = evaluate_parts(assignments, experiment.collection, experiment.config.evaluation, "dev")
        tracker.table("results", dev.tables[0])
        tracker.figures({f"dev/{metric}": value for metric, value in dev.means["posterior"].items()})

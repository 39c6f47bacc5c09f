"""The steps of `train`: the priors of each partition, then their stages, then the run's files."""

import gc
from dataclasses import replace
from functools import partial

import numpy as np

from priorlab.core.console import detail, log
from priorlab.core.errors import PriorlabError
from priorlab.evaluate.evaluation import evaluate_parts
from priorlab.evaluate.weights_table import weights_table
from priorlab.fit.crossfit import CrossFit
from priorlab.fit.data import FitData
from priorlab.fit.experiment import Experiment
from priorlab.fit.overrides import Overrides
from priorlab.fit.plan import of_fold
from priorlab.jobs.draft import Draft, input_files
from priorlab.jobs.fit_stages import fit_model
from priorlab.labels.splits import Partition, shuffled
from priorlab.posterior.model import Assignment, Model
from priorlab.priors.base import may_learn
from priorlab.priors.conformance import check_own_priors
from priorlab.runs.folder import Record, model_folder, read_priors, write_priors, write_run
from priorlab.runs.old_exports import exported_files
from priorlab.runs.tracking import CURVES, Tracker, tracking
from priorlab.settings.config import Config
from priorlab.settings.sections import Wandb
from priorlab.storage.digest import digest
from priorlab.storage.failed_writes import writing

_FEWEST_HALVED = 10  # dev queries
_MANY_CANDIDATES = 5_000_000


def fit_run(experiment: Experiment, draft: Draft, overrides: Overrides, notices: list[str]) -> None:
    """`notices` goes on filling while this works."""
    config, out = experiment.config, draft.out
    wandb, settings = _one_row(config, draft), config.model_dump(mode="json")
    try:
        with (
            writing(draft.folder),
            tracking(draft.folder, wandb, "train", settings, out.parent, overrides.loggers) as tracker,
        ):
            if tracker.wandb and wandb.project:  # a sweep's agent, or a run that was open, has an id of its own
                wandb = wandb.model_copy(update={"id": tracker.wandb.experiment.id})
            for message in notices:
                log.debug(message)
            fit_all_priors(experiment, draft, replace(overrides, loggers=tracker.loggers), tracker)
            models = _fit_all_stages(experiment, draft)
            _report(models[0], experiment.fits[0][0], tracker)
            plan = experiment.plan
            record = Record(
                config, experiment.labels.spec(), notices, overrides.record(), plan.kind, len(plan.measured)
            )
            write_run(draft.folder, wandb, record, experiment.source, models)
            tracker.artifact("priors", draft.folder / "priors")
    except PriorlabError:
        draft.discard_if_empty()
        raise
    draft.publish(input_files(config) | exported_files(out))


def fit_all_priors(experiment: Experiment, draft: Draft, overrides: Overrides, tracker: Tracker | None) -> None:
    """Each partition's, into the draft. Without a tracker, this process only does its part of each batch."""
    for_each = [overrides, *(overrides.unlogged() for _ in experiment.plan.measured)]
    for number, (fitted, partition) in enumerate(experiment.fits):
        folder, done = model_folder(draft.folder, number), draft.work / f"{number}.done"
        if done.exists():
            continue
        untrained = of_fold(fitted.priors, number, partition, experiment.collection)
        if number and any(map(may_learn, untrained.values())):
            is_fold = experiment.plan.kind == "cross-fitting"
            model = f"fold {number}" if is_fold else "a test model, without the latest searches"
            log.info(f"Fitting the priors of {model}.")
        job = CrossFit(FitData(fitted, partition), for_each[number], draft.work / str(number), is_served=number == 0)
        if tracker is None:
            job.run(untrained)
            continue
        (folder / CURVES).unlink(missing_ok=True)  # a checkpoint tells its epochs again
        priors = replace(job, log_epoch=partial(tracker.epoch, number)).run(untrained)
        if number == 0:  # before they are saved, since what saving loses cannot be seen afterwards
            check_own_priors(priors, experiment.collection)
        write_priors(folder, priors)
        done.touch()


def _fit_all_stages(experiment: Experiment, draft: Draft) -> list[Model]:
    """The served model, and then each fold's."""
    if len(experiment.collection.queries) * experiment.pipeline.retrieve.depth > _MANY_CANDIDATES:
        gc.collect()  # a Trainer's reference cycles still hold their features
    detail("Fitting the stages on dev." if experiment.labels.exist else "Measuring the scale of the scores.")

    def model_of(number: int, folds: list[Model]) -> Model:
        # Around the saved priors, just as a later load will find them.
        priors = read_priors(model_folder(draft.folder, number), list(experiment.priors))
        return fit_model(priors, *experiment.fits[number], folds)

    folds = [model_of(number, []) for number in range(1, len(experiment.fits))]
    is_measured_itself = experiment.plan.kind != "cross-fitting" and experiment.plan.served.test.split
    return [model_of(0, [] if is_measured_itself else folds), *folds]


def _report(model: Model, experiment: Experiment, tracker: Tracker) -> None:
    weights: dict[str, float] = {}
    for stage, fuse in model.posterior.fusions.items():
        weights |= {f"lambda/{stage}/{name}": weight for name, weight in fuse.composer.weights.items()}
        weights |= {f"gamma/{stage}/{name}": gamma for name, gamma in fuse.composer.gammas.items()}
    tracker.figures(weights)
    tracker.table("weights", weights_table(model, experiment.labels))
    if tracker.loggers and experiment.labels.exist and len(model.partition.dev):
        assignments = [Assignment(model, model.partition.dev)]
        dev = evaluate_parts(assignments, experiment.labels, experiment.config.evaluation, "dev")
        tracker.table("results", dev.tables[0])
        tracker.figures({f"dev/{metric}": value for metric, value in dev.means["posterior"].items()})
        tracker.figures(
            {f"dev/held_out/{metric}": value for metric, value in _held_out_means(model, experiment).items()}
        )


def _held_out_means(model: Model, experiment: Experiment) -> dict[str, float]:
    """For a sweep: each half of dev is ranked by stages that were fitted on the other."""
    dev = model.partition.dev
    if len(dev) < _FEWEST_HALVED:
        return {}
    first, second = (dev[half] for half in np.array_split(shuffled(dev.queries), 2))
    assignments = []
    for fitting, ranked in ((first, second), (second, first)):
        partition = Partition(model.partition.train, fitting, model.partition.test)
        assignments.append(Assignment(fit_model(model.priors.priors, experiment, partition, []), ranked))
    return evaluate_parts(assignments, experiment.labels, experiment.config.evaluation, "dev").means["posterior"]


def _one_row(config: Config, draft: Draft) -> Wandb:
    """In W&B, which a resumed run keeps. Runs that differ only in their seed share a group."""
    name = draft.out.name
    if not config.wandb.project:
        return config.wandb.named_after(name)
    system = digest(config.model_dump(mode="json", exclude={"seed", "wandb"}))[:8]
    group = config.wandb.group or f"{'+'.join(config.priors)[:60]}-{system}"
    return config.wandb.model_copy(update={"group": group, "id": draft.wandb_id}).named_after(name)

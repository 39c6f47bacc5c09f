"""`train`: from keywords, configs and a user's own objects to a saved run."""

import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from priorlab.core.component import require_instance, require_known_keywords
from priorlab.core.console import collect_notices
from priorlab.core.errors import SettingError, under_key
from priorlab.fit.experiment import Experiment
from priorlab.fit.overrides import Overrides, loss_name
from priorlab.inference.consent import check_code, enclosing_run, trusting_all
from priorlab.inference.hardware import is_one_of_several_tasks
from priorlab.jobs.draft import Draft
from priorlab.jobs.reuse import inherited
from priorlab.jobs.slurm import mark_written, written_by_sibling
from priorlab.jobs.steps import fit_all_priors, fit_run
from priorlab.losses import Loss, loss_named
from priorlab.priors.base import Prior
from priorlab.runs.old_exports import Fate, delete_exports, require_fate
from priorlab.runs.run import Run
from priorlab.settings.config import Config
from priorlab.settings.config_files import Layer, located, read_layer
from priorlab.settings.keywords import Configs, TrainKeywords
from priorlab.settings.resolve import by_name, resolve
from priorlab.settings.sections import Training
from priorlab.storage.atomic import check_replaceable, sole_writer
from priorlab.storage.digest import digest

if TYPE_CHECKING:  # Lightning takes seconds to import, and L-BFGS needs none of it
    from lightning import Callback
    from lightning.pytorch.loggers import Logger

# Trainer options that `training` has a key for. The run records them there.
_TRAINING_KEYS = {"max_epochs": "epochs", "devices": "devices", "num_nodes": "nodes"}


def train(
    *,
    out: str | Path,
    config: Configs = (),
    from_run: Run | str | Path | None = None,
    overwrite: bool = False,
    old_exports: Fate = None,
    loss: str | Loss | None = None,
    callbacks: "Callback | Sequence[Callback]" = (),
    logger: "Logger | Sequence[Logger]" = (),
    trainer: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    **settings: Unpack[TrainKeywords],
) -> Run:
    """Fit priors and λ, and save the run.

    Args:
        out: The run's folder. `{hash}` in it stands for a hash of the settings.
        config: Config files or shipped configs, which stack in order.
        from_run: Take this run's priors frozen, and fit only the stages again.
        overwrite: Whether to replace a run that is at `out`.
        old_exports: Whether to "keep" or "delete" what was exported into that run's folder.
        loss: For the priors: a name, or any callable; see `priorlab.losses`.
        callbacks: For the Trainer that fits the priors. Each further fit, such as a fold, gets fresh copies.
            Their `state_dict` must hold only tensors and JSON values.
        logger: One or more Lightning loggers. They get the config, the served model's epochs, λ and the dev metric.
        trainer: Other options of that Trainer, such as `{"precision": "bf16-mixed"}`.
        trust_code: Whether code that came with `from_run`, or with a saved prior, may run.
        **settings: A config's keys, which win over `config`. A prior may be an instance: a copy of it is trained,
            from the weights that it has, and is returned in `Run.priors`. A frozen instance is not trained.
    """
    for name in settings:
        if name in Training.model_fields:
            raise SettingError((name,), f"is a setting of training; pass training={{'{name}': ...}}")
    require_known_keywords(settings, [*Config.model_fields, *inspect.signature(train).parameters])
    options = dict(trainer or {})
    callbacks = _as_list(callbacks) + _as_list(options.pop("callbacks", None))
    loggers = _as_list(logger) + _as_list(options.pop("logger", None))
    for given in (loss, *callbacks, *loggers):
        require_instance(given)
    training = {}
    for option, key in _TRAINING_KEYS.items():
        if isinstance(options.get(option), int) and options[option] > 0:
            training[key] = options.pop(option)
    if loss is not None:
        training["loss"] = loss_name(loss)
    layers = [Layer(dict(settings))]
    if training:
        layers.append(Layer({"training": training}))
    overrides = Overrides(loss if callable(loss) else None, callbacks, loggers, options)
    with trusting_all(trust_code or isinstance(from_run, Run)):
        return train_with(layers, out, config, from_run, overwrite, overrides, old_exports)


def train_with(
    given: list[Layer],
    out: str | Path,
    config: Configs = (),
    from_run: Run | str | Path | None = None,
    overwrite: bool = False,
    overrides: Overrides | None = None,
    old_exports: Fate = None,
) -> Run:
    """`given` wins over `config`, which wins over what `from_run` hands down."""
    overrides = overrides or Overrides()
    layers = [*map(read_layer, _as_list(config)), *given]
    for layer in layers:
        if layer.origin and (home := enclosing_run(Path(layer.origin))):
            check_code(home, settings=layer.values)
    if from_run:
        check_code(Path(from_run))
        layers.insert(0, inherited(Path(from_run), {key for layer in layers for key in layer.values}))
    with located(layers), collect_notices() as notices:
        resolved = resolve(layers)
        out = Path(str(out).replace("{hash}", digest(resolved.model_dump(mode="json"))[:8])).expanduser()
        is_follower = _is_follower(resolved, overrides)
        if not is_follower and not written_by_sibling(out, resolved):
            check_replaceable(out, overwrite, "run.json")
            require_fate(out, old_exports)
        if overrides.loss is None and not from_run:
            with under_key("training", "loss"):
                loss_named(resolved.training.loss)
        experiment = Experiment.prepare(resolved, _instances(given))
        draft = Draft.of(experiment, overrides, out)
        if is_follower:
            fit_all_priors(experiment, draft, overrides, tracker=None)
            sys.exit(0)
        with sole_writer(out, waits=is_one_of_several_tasks()):
            if not written_by_sibling(out, resolved):
                check_replaceable(out, overwrite, "run.json")
                draft.open(overwrite)
                fit_run(experiment, draft, overrides, notices)
                if old_exports == "delete":
                    delete_exports(out)
                mark_written(out, resolved)
    del experiment  # or the corpus would be in memory twice
    return Run.load(out, trust_code=True)  # its classes are those that have just been run


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return list(given)
    return [given] if given else []


def _instances(layers: list[Layer]) -> dict[str, Prior]:
    instances: dict[str, Prior] = {}
    for layer in layers:
        priors = by_name(layer.values.get("priors"))
        if isinstance(priors, Mapping):
            instances |= {name: prior for name, prior in priors.items() if isinstance(prior, Prior)}
    return instances


def _is_follower(config: Config, overrides: Overrides) -> bool:
    """Under DDP every process runs the same command, and only the first writes the run."""
    has_several = config.training.devices * config.training.nodes > 1 or "devices" in overrides.options
    ranks = (os.environ.get(name, "0") for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))
    return has_several and any(rank != "0" for rank in ranks)

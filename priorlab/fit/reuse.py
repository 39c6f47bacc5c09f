"""Taking priors from an earlier run, without testing them on the queries that trained them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.component import build
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.inference.consent import enclosing_run
from priorlab.inference.hardware import for_this_machine
from priorlab.labels.splits import Partition
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.model import model_folder
from priorlab.priors.base import Prior, is_saved, open_prior
from priorlab.priors.trained_on import TrainedOn
from priorlab.settings.config_files import Layer
from priorlab.settings.file_paths import find_run_files
from priorlab.storage.manifest import has_manifest, read_manifest

_NEW_COLLECTION = {"data", "corpus", "triples"}
_PARTS = {"queries", "qrels", "links", "interactions", "clicks"}


def inherited(run: Path, overridden: set[str]) -> Layer:
    """The run's priors, frozen, and as much of its data and settings as the overridden keys leave standing."""
    config = find_run_files(for_this_machine(read_manifest(run, "run")["config"]), run.resolve())
    config["priors"] = {
        name: {"type": "saved", "path": str(run.resolve() / "priors" / name)} for name in config["priors"]
    }
    del config["wandb"]
    if "likelihood" in overridden:  # which may be another ranker's file
        config["likelihood"].pop("lower_is_better", None)
    if overridden & _NEW_COLLECTION:
        kept = ["priors", "stages", "evaluation", "seed"]
        if not build(config["likelihood"], Likelihood).is_tied_to_data:
            kept.append("likelihood")
        return Layer({key: config[key] for key in kept}, is_saved=True)
    if overridden & _PARTS:  # the other files are read again from where they were
        return Layer(config, is_saved=True)
    settings = {key: value for key, value in config.items() if key not in _NEW_COLLECTION | _PARTS}
    settings["data"] = run / "collection"
    if config["triples"]:
        settings["train_split"] = "train"
    return Layer(settings, is_saved=True)


def training_queries(spec: dict[str, Any], source: Collection, number: int = 0) -> set[str]:
    """Those of this collection that a saved prior was trained on: the same id, with a judged document in common."""
    run = Path(spec["path"]).expanduser().parent.parent if is_saved(spec) else None
    if run is None or not has_manifest(run, "run"):
        return set()
    roles = read_manifest(_home(run, number), "pipeline")["partition"]
    common = Collection.open(run / "collection").qrels.join(source.qrels, ["query", "doc"])["query"]
    return set(roles["train"]["queries"]) & set(common) if roles["train"] != roles["dev"] else set()


def for_partition(spec: dict[str, Any], source: Collection, number: int, partition: Partition) -> dict[str, Any]:
    """Under cross-fitting, each fold takes the earlier run's prior of that fold."""
    if not training_queries(spec, source):
        return spec
    path, seen = Path(spec["path"]), training_queries(spec, source, number)
    if seen & set(partition.test.queries.ids):
        raise PriorlabError(f"{spec['path']} was trained on queries that this run would test on; keep its splits")
    return spec | {"path": str(_home(path.parent.parent, number) / "priors" / path.name)}


def remember_training(priors: Mapping[str, Prior], specs: Mapping[str, Any]) -> None:
    """A prior of version 1 does not say which queries trained it, but its run does."""
    for name, spec in specs.items():
        folder = Path(spec["path"]).expanduser() if is_saved(spec) else None
        if folder is None or read_manifest(folder, "prior")["version"] > 1:
            continue
        model, run = folder.parent.parent, enclosing_run(folder)
        if run is None or not has_manifest(model, "pipeline") or not [*priors[name].parameters()]:
            continue
        collection = Collection.open(run / "collection")
        train = Partition.restore(read_manifest(model, "pipeline")["partition"], collection.queries).train
        priors[name].trained_on = TrainedOn.of(train.queries, train.judgments(collection), collection.corpus)


def trained_ids(priors: Iterable[Prior], collection: Collection) -> pl.Series:
    """The collection's queries that any of these priors was trained on."""
    queries = collection.queries.with_ids(pl.concat([collection.queries.ids, collection.qrels["query"]]))
    is_held = np.zeros(len(queries), bool)
    for prior in priors:
        if len(prior.trained_on.ids):
            is_held |= prior.trained_on.holds(queries, collection.qrels)
    return queries.ids.filter(is_held)


def _home(run: Path, number: int) -> Path:
    return model_folder(run, number if read_manifest(run, "run")["folds"] >= number else 0)


def trained_for(
    priors: Mapping[str, Prior],
    specs: Mapping[str, Any],
    source: Collection,
    collection: Collection,
    number: int,
    partition: Partition,
) -> pl.Series:
    """The queries that trained the priors which this partition's model will have."""
    own = dict(priors)
    for name, spec in specs.items():
        if (of_fold := for_partition(spec, source, number, partition)) != spec:
            own[name] = open_prior(of_fold)
            remember_training(own, {name: of_fold})
    return trained_ids(own.values(), collection)

"""Taking priors from an earlier run, without testing them on the queries that trained them."""

from pathlib import Path
from typing import Any

from priorlab.build.config_files import Layer
from priorlab.build.file_paths import find_run_files
from priorlab.build.model import model_folder
from priorlab.build.splits import Partition
from priorlab.core.component import build
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.likelihoods.base import Likelihood
from priorlab.priors.base import is_saved
from priorlab.storage.manifest import has_manifest, read_manifest

_NEW_COLLECTION = {"data", "corpus", "triples"}
_PARTS = {"queries", "qrels", "links", "interactions"}


def inherited(run: Path, overridden: set[str]) -> Layer:
    """The run's priors, frozen, and as much of its data and settings as the overridden keys leave standing."""
    config = find_run_files(read_manifest(run, "run")["config"], run.resolve())
    config["priors"] = {
        name: {"type": "saved", "path": str(run.resolve() / "priors" / name)} for name in config["priors"]
    }
    config["wandb"]["name"] = None
    if overridden & _NEW_COLLECTION:
        kept = ["priors", "stages", "evaluation", "seed"]
        if not build(config["likelihood"], Likelihood).is_tied_to_data:
            kept.append("likelihood")
        return Layer({key: config[key] for key in kept})
    if overridden & _PARTS:  # the other files are read again from where they were
        return Layer(config)
    settings = {key: value for key, value in config.items() if key not in _NEW_COLLECTION | _PARTS}
    settings["data"] = run / "collection"
    if config["triples"]:
        settings["train_split"] = "train"
    return Layer(settings)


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
    if in_dev := seen & set(partition.dev.queries.ids):
        notice(f"{spec['path']} was trained on {len(in_dev):,} of the dev queries, so its λ may come out too large")
    return spec | {"path": str(_home(path.parent.parent, number) / "priors" / path.name)}


def _home(run: Path, number: int) -> Path:
    return model_folder(run, number if read_manifest(run, "run")["folds"] >= number else 0)

"""Taking priors from an earlier run, without testing them on the queries that trained them."""

from pathlib import Path
from typing import Any

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.experiment.config_files import Layer
from priorlab.experiment.model import find_run_files, model_folder
from priorlab.experiment.splits import Partition
from priorlab.priors.base import is_saved
from priorlab.storage.manifest import has_manifest, read_manifest

DATA_KEYS = {"data", "corpus", "queries", "qrels", "links", "interactions", "triples"}


def inherited(run: Path, keeps_data: bool) -> Layer:
    """The run's priors, frozen; and unless other data is named, its data and settings."""
    config = find_run_files(read_manifest(run, "run")["config"], run.resolve())
    priors = {name: {"type": "saved", "path": str(run.resolve() / "priors" / name)} for name in config["priors"]}
    if not keeps_data:
        return Layer({"priors": priors})
    settings = {key: value for key, value in config.items() if key not in DATA_KEYS}
    settings |= {"data": run / "collection", "priors": priors, "wandb": config["wandb"] | {"name": None}}
    return Layer(settings | ({"train_split": "train"} if config["triples"] else {}))


def training_queries(spec: dict[str, Any], source: Collection, number: int = 0) -> set[str]:
    """Those of this collection that a saved prior was trained on."""
    folder = _home(spec, source, number)
    roles = read_manifest(folder, "pipeline")["partition"] if folder else None
    return set(roles["train"]["queries"]) if roles and roles["train"] != roles["dev"] else set()


def for_partition(spec: dict[str, Any], source: Collection, number: int, partition: Partition) -> dict[str, Any]:
    """Under cross-fitting, each fold takes the earlier run's prior of that fold."""
    folder, seen = _home(spec, source, number), training_queries(spec, source, number)
    if seen & set(partition.test.queries.ids):
        raise PriorlabError(f"{spec['path']} was trained on queries that this run would test on; keep its splits")
    if shared := seen & set(partition.dev.queries.ids):
        notice(f"{spec['path']} was trained on {len(shared):,} of the dev queries, so its λ may come out too large")
    return spec | {"path": str(folder / "priors" / Path(spec["path"]).name)} if folder else spec


def _home(spec: dict[str, Any], source: Collection, number: int) -> Path | None:
    """The model's folder, if the prior comes from a run on this very collection."""
    run = Path(spec["path"]).expanduser().parent.parent if is_saved(spec) else None
    if run is None or not has_manifest(run, "run"):
        return None
    if read_manifest(run / "collection", "collection")["fingerprint"] != source.fingerprint:
        return None
    return model_folder(run, number if read_manifest(run, "run")["folds"] >= number else 0)

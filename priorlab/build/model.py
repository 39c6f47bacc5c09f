"""Trained priors with their two pipelines, and how they are kept in a run's folder."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from priorlab.build.splits import Partition
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.data.source import Source
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import load_prior
from priorlab.priors.prior_set import PriorSet
from priorlab.storage.atomic import atomic_file
from priorlab.storage.digest import file_digest
from priorlab.storage.manifest import read_manifest, write_manifest


@dataclass(frozen=True)
class Model:
    priors: PriorSet
    posterior: Pipeline
    baseline: Pipeline  # the same stages without priors
    partition: Partition

    @property
    def weights(self) -> dict[str, float]:
        return next((fuse.composer.weights for fuse in self.posterior.fusions.values()), {})

    @property
    def is_idle(self) -> bool:
        """Whether it fuses, and every weight is 0."""
        gammas = [gamma for fuse in self.posterior.fusions.values() for gamma in fuse.composer.gammas.values()]
        return bool(gammas) and not any(gammas)

    def request(self, queries: Queries, **options: Any) -> Request:
        return self.posterior.with_as_of(Request(queries, self.priors, **options))

    def save(self, folder: Path, run: Path) -> None:
        """All but the priors, which are saved as soon as they are trained."""
        state = {"priors": self.priors.names, "posterior": self.posterior.state(), "baseline": self.baseline.state()}
        write_manifest(folder, "pipeline", keep_run_files(state, run) | {"partition": self.partition.state()})

    @classmethod
    def load(cls, folder: Path, run: Path, likelihood: Likelihood, collection: Collection) -> "Model":
        state = find_run_files(read_manifest(folder, "pipeline"), run)
        priors = {name: load_prior(folder / "priors" / name) for name in state["priors"]}
        posterior, baseline = (Pipeline.restore(likelihood, state[name]) for name in ("posterior", "baseline"))
        for name, stage in posterior.rerankers.items():
            baseline.rerankers[name].likelihood = stage.likelihood
        posterior.bind(collection)
        baseline.bind(collection)
        partition = Partition.restore(state["partition"], collection.queries)
        return cls(PriorSet.bound(priors, collection.evidence), posterior, baseline, partition)


def model_folder(run: Path, number: int) -> Path:
    """Model 0 is the one that is served; the others are the folds'."""
    return run / "folds" / str(number) if number else run


def keep_run_files(specs: Any, run: Path) -> Any:
    """Copy into `run` each run file that the specs name, and name the copy."""

    def keep(path: str) -> str:
        copy = run / "runs" / file_digest(Path(path))[:16] / Path(path).name
        with atomic_file(copy) as draft:
            shutil.copyfile(path, draft)
        return copy.relative_to(run).as_posix()

    return map_run_files(specs, keep)


def find_run_files(specs: Any, folder: Path) -> Any:
    return map_run_files(specs, lambda path: str(folder / path))


def map_run_files(specs: Any, change: Callable[[str], str]) -> Any:
    return map_files(specs, ("run_file",), lambda spec: spec | {"path": change(str(spec["path"]))})


def map_files(specs: Any, types: tuple[str, ...], change: Callable[[dict[str, Any]], Any]) -> Any:
    """Change each spec of these types that has a path, however deep it lies."""
    if not isinstance(specs, dict):
        return specs
    if specs.get("type") in types and "path" in specs:
        return change(specs)
    return {key: map_files(value, types, change) for key, value in specs.items()}


def beside_data(specs: Any, source: Source) -> Any:
    """A run file or a table of scores is read as the data is, and its path may be relative to the data folder."""

    def placed(spec: dict[str, Any]) -> dict[str, Any]:
        path = Path(str(spec["path"]))
        inside = Path(source.data or "") / path
        path = inside if not path.expanduser().exists() and inside.exists() else path
        return spec | {"path": str(path), "spelling": spec.get("spelling") or source.read_as}

    return map_files(specs, ("run_file", "stored"), placed)

"""Trained priors with their two pipelines, and how they are kept in a run's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from priorlab.build.file_paths import find_run_files, keep_run_files
from priorlab.build.splits import Partition
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import load_prior
from priorlab.priors.prior_set import PriorSet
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

"""Trained priors with their two pipelines, and how they are kept in a run's folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.queries import Queries
from priorlab.inference.hardware import for_this_machine
from priorlab.labels.splits import Partition
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.pipeline import Pipeline
from priorlab.posterior.stage import Request
from priorlab.priors.base import Prior, load_checked_prior
from priorlab.priors.prior_set import PriorSet
from priorlab.settings.file_paths import find_run_files, keep_run_files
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

    @property
    def active_priors(self) -> dict[str, Prior]:
        """Those that can change a ranking."""
        stages = self.posterior.stages.values()
        used = {name for stage in stages for name in stage.priors_read(self.priors)}
        return {name: prior for name, prior in self.priors.priors.items() if name in used}

    @property
    def data_readers(self) -> list[Prior]:
        """The active priors, and those that stages have of their own."""
        own = [prior for stage in self.posterior.stages.values() for prior in stage.own_priors()]
        return [*self.active_priors.values(), *own]

    def was_fitted_on(self, queries: Queries, qrels: pl.DataFrame) -> np.ndarray:
        """Which of these very queries fitted its priors or its λ, here or in the run that a prior came from."""
        is_fitted = np.zeros(len(queries), bool)
        for part in (self.partition.train, self.partition.dev):
            place = part.queries.positions_of(queries.ids)
            then, now = np.append(part.queries.text_keys, 0)[place], queries.text_keys
            is_fitted |= (place >= 0) & ((then == now) | (then == 0) | (now == 0))
        for prior in self.priors.priors.values():
            is_fitted |= prior.trained_on.holds(queries, qrels)
        return is_fitted

    def request(self, queries: Queries, **options: Any) -> Request:
        return self.posterior.with_as_of(Request(queries, self.priors, **options))

    def save(self, folder: Path, run: Path) -> None:
        """All but the priors, which are saved as soon as they are trained."""
        state = {"priors": self.priors.names, "posterior": self.posterior.state(), "baseline": self.baseline.state()}
        write_manifest(folder, "pipeline", keep_run_files(state, run) | {"partition": self.partition.state()})

    @classmethod
    def load(cls, folder: Path, run: Path, likelihood: Likelihood, collection: Collection) -> "Model":
        state = find_run_files(for_this_machine(read_manifest(folder, "pipeline")), run)
        for name in state["priors"]:
            if Path(name).name != name or name == "..":
                raise PriorlabError(f"{folder} is damaged: '{name}' cannot name a prior")
        priors = {name: load_checked_prior(folder / "priors" / name) for name in state["priors"]}
        try:
            json.dumps(state, allow_nan=False)
            posterior, baseline = (Pipeline.restore(likelihood, state[name]) for name in ("posterior", "baseline"))
        except (ValueError, TypeError, KeyError, RuntimeError) as error:
            reason = f"a λ or another fitted value is missing, out of range or not finite ({error})"
            raise PriorlabError(f"{folder / 'pipeline.json'} is damaged: {reason}") from None
        for name, stage in posterior.rerankers.items():
            baseline.rerankers[name].likelihood = stage.likelihood
        posterior.bind(collection)
        baseline.bind(collection)
        partition = Partition.restore(state["partition"], collection.queries)
        return cls(PriorSet.bound(priors, collection.evidence), posterior, baseline, partition)


def model_folder(run: Path, number: int) -> Path:
    """Model 0 is the one that is served; the others are the folds'."""
    return run / "folds" / str(number) if number else run

"""A score job's parts on Ray Data. Workers need the job's folder and the cache on a shared file system."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from priorlab.core.console import progress
from priorlab.core.errors import PriorlabError, require
from priorlab.data.collection import Collection
from priorlab.priors.base import load_checked_prior
from priorlab.priors.text.base import TextPrior
from priorlab.scoring.job import ScoreJob
from priorlab.storage.arrays import save_array

_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on Linux too, this is what binds Ray to 127.0.0.1
# Two private names of Ray's, which is why pyproject.toml bounds its version. Its API server asks the clouds' metadata
# addresses where it runs, even with usage statistics off, and has no switch; Ray Data does not need it. The second
# name is what `_LOOPBACK` sets, if Ray was imported before.
API_SERVER = "ray._private.node.Node.start_api_server"
CLUSTER_SWITCH = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"


class _Worker:
    def __init__(self, folder: Path, collection: Path, threads: int) -> None:
        torch.set_num_threads(threads)
        prior = load_checked_prior(folder / "prior")
        assert isinstance(prior, TextPrior)
        self.job = ScoreJob(prior, Collection.open(collection).corpus, folder)
        self.rows = np.load(folder / "rows.npy", mmap_mode="r")

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        spans = zip(batch["start"], batch["stop"], strict=True)
        self.job.score_parts([np.array(self.rows[start:stop]) for start, stop in spans])
        return batch


def score_on_ray(job: ScoreJob, collection: Path, parts: list[np.ndarray], workers: int, address: str | None) -> None:
    """Ray restarts a worker that dies, and gives its part out again."""
    job.prior.save(job.folder / "prior")
    save_array(job.folder / "rows.npy", np.concatenate(parts))
    stops = np.cumsum([len(part) for part in parts]).tolist()
    spans = [{"start": stop - len(part), "stop": stop} for part, stop in zip(parts, stops, strict=True)]
    with _cluster(address, workers) as ray:
        resources = ray.cluster_resources()
        threads = 1 if address else max(1, (os.cpu_count() or 1) // workers)
        ray.data.DataContext.get_current().enable_progress_bars = False
        done = ray.data.from_items(spans, override_num_blocks=min(len(spans), 10_000)).map_batches(
            _Worker,
            batch_size=1,
            fn_constructor_args=(job.folder.resolve(), collection.resolve(), threads),
            compute=ray.data.ActorPoolStrategy(size=workers),
            num_cpus=1,
            num_gpus=gpu_share(int(resources.get("GPU", 0)), workers),
        )
        try:
            for _ in progress(done.iter_rows(), "Scoring", len(spans)):
                pass
        except ray.exceptions.RayError as error:
            raise PriorlabError(f"scoring on Ray failed: {str(error).strip().splitlines()[-1]}") from None


def gpu_share(gpus: int, workers: int) -> float:
    """Of each worker. Ray never spreads one over two GPUs, and counts in ten-thousandths."""
    if not gpus:
        return 0
    return math.floor(10_000 / math.ceil(workers / gpus)) / 10_000


@contextmanager
def _cluster(address: str | None, workers: int) -> Iterator[Any]:
    with mock.patch.dict(os.environ, _NO_REPORTS | ({} if address else _LOOPBACK)):
        ray = require("ray", "ray")
        require("ray.data", "ray")
        if ray.is_initialized():
            yield ray
            return
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            if address:
                ray.init(address, **quiet)
            else:
                with mock.patch(API_SERVER), mock.patch(CLUSTER_SWITCH, False):
                    ray.init("local", num_cpus=workers, include_dashboard=False, **quiet)
        except ConnectionError as error:
            raise PriorlabError(f"cannot reach Ray at {address}: {error}") from None
        try:
            yield ray
        finally:
            ray.shutdown()

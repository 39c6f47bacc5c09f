"""Inner-product search on FAISS, under a boost and each query's time."""

import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
import torch

from priorlab.core.arrays import slices
from priorlab.core.candidates import Candidates, gather_queries
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, require
from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.gpu_vectors import GpuVectors

_GPU_DEPTH = 2048  # the most that FAISS returns on a GPU
_REMOVED = -1e30
_ROUNDING = 1e-5  # bounds FAISS's float32 error, relative to the terms' size


def write_vectors(folder: Path, batches: Iterable[np.ndarray]) -> None:
    """Batches come in the order of `oldest_first`. Each vector gets a spare column for the boost."""
    with (folder / "vectors").open("wb") as file:
        for batch in batches:
            file.write(np.pad(batch.astype(np.float32), ((0, 0), (0, 1))).tobytes())


def oldest_first(visible_from: np.ndarray) -> np.ndarray:
    """In this order, what a query may see is a prefix."""
    return np.argsort(visible_from, kind="stable").astype(np.int32)


def _require_one_openmp() -> None:
    """On macOS the second to start ends the process, with no exception to catch."""
    if sys.platform != "darwin":
        return
    runtimes = {library["filepath"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "openmp"}
    if len(runtimes) > 1 and any("faiss" in path for path in runtimes):
        raise PriorlabError(
            "faiss and torch have each brought an OpenMP, and would abort together. Install both from conda-forge, "
            "where they share one: conda install -c conda-forge faiss-cpu pytorch"
        )


class VectorIndex:
    """Exact, unless `approximate` is set to a FAISS index of the same vectors."""

    def __init__(self, folder: Path, visible_from: np.ndarray, device: torch.device | None = None) -> None:
        self.faiss = require("faiss", "faiss-cpu")
        _require_one_openmp()
        self.rows = oldest_first(visible_from)
        self.places = np.argsort(self.rows)
        self.dates = visible_from[self.rows]
        self.vectors = np.asarray(np.memmap(folder / "vectors", np.float32, "c")).reshape(len(self.rows), -1)
        self.gpu = device if device and device.type == "cuda" else None
        self.approximate: Any = None
        self._approximate_on_gpu: Any = None
        self._boost: Boost | None = None

    def write_approximate(self, path: Path, factory: str) -> None:
        index = self.faiss.index_factory(self.vectors.shape[1] - 1, factory, self.faiss.METRIC_INNER_PRODUCT)
        try:
            index.train(self.vectors[:: max(1, len(self.rows) // 500_000), :-1])
            for part in slices(len(self.rows), 100_000):
                index.add(self.vectors[part, :-1])
            self.faiss.write_index(index, str(path))
        except RuntimeError as error:
            raise PriorlabError(f"FAISS cannot build '{factory}' for {len(self.rows):,} documents: {error}") from None

    def open_approximate(self, path: Path, parameters: str) -> None:
        self.approximate = self.faiss.read_index(str(path))
        try:
            self.faiss.ParameterSpace().set_index_parameters(self.approximate, parameters)
        except RuntimeError as error:
            raise PriorlabError(f"FAISS refuses the search parameters '{parameters}': {error}") from None
        if self.gpu and self.gpu.index < self.faiss.get_num_gpus():
            self._resources = self.faiss.StandardGpuResources()
            try:
                self._approximate_on_gpu = self.faiss.index_cpu_to_gpu(
                    self._resources, self.gpu.index, self.approximate
                )
            except RuntimeError:
                notice("FAISS cannot put this kind of index on a GPU, so it is searched on the CPU")

    @cached_property
    def _exact_on_gpu(self) -> GpuVectors | None:
        if not self.gpu:
            return None
        try:
            return GpuVectors(self.vectors, self.gpu)
        except torch.OutOfMemoryError:
            notice(f"{self.vectors.nbytes / 1e9:.1f} GB of vectors do not fit on {self.gpu}, so the CPU searches them")
            return None

    def score(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """In float64 and one document at a time, so that equal vectors tie exactly."""
        scores = np.empty(rows.shape)
        for query, listed in enumerate(rows):
            scores[query] = np.einsum("dk,k->d", self.vectors[self.places[listed], :-1], queries[query], dtype=float)
        return scores

    def search(self, queries: np.ndarray, times: np.ndarray, depth: int, boost: Boost | None) -> Candidates:
        if boost and boost is not self._boost and not self.approximate:
            self.vectors[:, -1] = np.nan_to_num(boost.values[self.rows] - boost.highest, nan=_REMOVED, neginf=_REMOVED)
            self._boost = boost
            if self._exact_on_gpu:
                self._exact_on_gpu.set_last_column(self.vectors[:, -1])
        visible = np.searchsorted(self.dates, times)
        parts = []
        for count in np.unique(visible[visible > 0]):
            waiting = np.flatnonzero(visible == count)
            fetch = depth + 8
            while len(waiting):  # fetch more until nothing left out could tie with the last one kept
                found, is_settled = self._attempt(queries[waiting], int(count), depth, fetch, boost)
                parts.append((waiting[is_settled], Candidates(found.rows[is_settled], found.scores[is_settled])))
                waiting = waiting[~is_settled]
                fetch *= 4
        return gather_queries(len(queries), parts)

    def _attempt(
        self, queries: np.ndarray, count: int, depth: int, fetch: int, boost: Boost | None
    ) -> tuple[Candidates, np.ndarray]:
        reach = len(self.rows) if self.approximate else count
        rough, places = self._nearest(queries, count, min(fetch, reach), boost)
        is_found = (places >= 0) & (places < count)  # FAISS pads with -1
        rows = np.where(is_found, self.rows[places], -1)
        fetched = Candidates(rows, np.where(is_found, self.score(queries, rows), -np.inf))
        found = boost.select(fetched, depth) if boost else fetched.ranked().top(depth)
        if fetch >= reach:
            return found, np.ones(len(queries), bool)
        if self.approximate:
            return found, found.valid[:, -1] | (places[:, fetch - 1] < 0)
        lift = boost.values[found.rows] - boost.highest if boost else 0.0
        last = (found.scores + lift).min(1)
        margin = _ROUNDING * (np.abs(rough[:, -1]) + np.square(queries).sum(1))
        return found, (last > rough[:, -1] + margin) | (rough[:, -1] <= _REMOVED / 2)

    def _nearest(
        self, queries: np.ndarray, count: int, fetch: int, boost: Boost | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.approximate:
            on_gpu = self._approximate_on_gpu is not None and fetch <= _GPU_DEPTH
            index = self._approximate_on_gpu if on_gpu else self.approximate
            rough, places = index.search(queries, fetch)
            if boost:  # the index cannot hold the boost, so the documents that it lifts most are tried too
                lifted = np.argpartition(-boost.values[self.rows[:count]], min(fetch, count) - 1)[:fetch]
                places = np.hstack([places, [np.where(np.isin(lifted, near), -1, lifted) for near in places]])
            return rough, places
        queries = np.pad(queries, ((0, 0), (0, 1)), constant_values=0.0 if boost is None else 1.0)
        if self._exact_on_gpu:
            return self._exact_on_gpu.nearest(queries, count, fetch)
        return self.faiss.knn(queries, self.vectors[:count], fetch, self.faiss.METRIC_INNER_PRODUCT)

"""p(d|u): how much a document resembles what this user liked before."""

from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
import polars as pl
import torch
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor, nn

from priorlab.core.context import Context, snapshot_times
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import SideData
from priorlab.priors.base import Prior, weighted_sum
from priorlab.storage.arrays import save_array
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import digest


@dataclass(frozen=True)
class _Factors:
    """Of one snapshot, scaled to a mean square of 1."""

    vectors: np.ndarray  # [1 + liked documents, rank]; the first is zeros
    slots: np.ndarray  # [documents]: each one's place in `vectors`


class Affinity(Prior):
    """A user's history is projected into a truncated SVD of the positive interactions, at several `ranks`.

    Training weighs the ranks. It also learns k in n / (n + k), which scales the prior for a history of n interactions.
    An unknown user gets 0. One SVD is cached for each `snapshot_days` with queries, at 256 bytes a liked document.
    """

    inputs = ("interactions",)
    is_tabular = True
    uses_time = uses_user = True

    def __init__(self, ranks: tuple[PositiveInt, ...] = (4, 16, 64), snapshot_days: PositiveFloat = 90) -> None:
        super().__init__()
        self.ranks, self.snapshot_days = ranks, snapshot_days
        self.weights = nn.Parameter(torch.zeros(len(ranks)))
        self.log_tenth_k = nn.Parameter(torch.zeros(()))

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        liked = evidence.interactions.filter(pl.col("user").is_not_null() & (pl.col("value") > 0))
        self._liked = liked.sort("time", "user", "doc")
        self._times = self._liked["time"].to_numpy()
        self._key = digest(
            len(self.corpus), self._liked["doc"].to_numpy(), self._liked["user"].rank("dense").to_numpy()
        )

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        if not len(self._liked):
            raise PriorlabError("affinity needs interactions that have a user; see --columns.interactions.user")

    def features(self, rows: np.ndarray, context: Context) -> tuple[np.ndarray, np.ndarray]:
        rows = self.evidence.interaction_rows(rows)
        likeness = np.zeros((len(rows), len(self.ranks)), np.float32)
        lengths = np.zeros(len(rows), np.float32)
        requests = context.stretches()
        times = context.times[[request.start for request in requests]]
        known = np.searchsorted(self._times, snapshot_times(times, self.snapshot_days))
        for count in np.unique(known[known > 0]).tolist():
            factors = None  # computed only if some user here has a history
            for number in np.flatnonzero(known == count):
                request = requests[number]
                history = self.evidence.history(context.users[request.start], times[number], liked=True)
                if len(history):
                    factors = factors or self._factors(count)
                    likeness[request] = self._likeness(factors, history, rows[request])
                    lengths[request] = len(history)
        return likeness, lengths

    def forward(self, *features: Tensor) -> Tensor:
        likeness, lengths = features
        return weighted_sum(likeness, self.weights) * lengths / (lengths + 10 * self.log_tenth_k.exp())

    def penalty(self) -> Tensor:
        return (self.weights.square().sum() + self.log_tenth_k.square()) / 2

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        is_liked = np.isin(self.evidence.interaction_rows(rows), self._liked["doc"].to_numpy())
        return ~is_liked, "have no user's interaction, and get 0"

    def describe(self, weight: float) -> str:
        interactions = 10 * self.log_tenth_k.exp().item()
        return f"Favours what is like the user's history: at half strength after {interactions:.0f} interactions."

    def _likeness(self, factors: _Factors, history: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[rows, ranks]"""
        taste = factors.vectors[factors.slots[history]].sum(0, dtype=float)
        ranks = np.array(self.ranks)
        norms = np.sqrt(np.cumsum(taste**2))[ranks - 1].clip(1e-9)
        products = _leading_products(factors.vectors, factors.slots[rows], taste, ranks)
        return np.arcsinh((products / norms).astype(np.float32))

    def _factors(self, count: int) -> _Factors:
        """From the first `count` interactions. They are mapped from disk, since a long history has too many to hold."""

        def write(folder: Path) -> None:
            from sklearn.utils.extmath import randomized_svd

            pairs = self._liked.head(count).select("user", "doc").unique().sort("user", "doc")
            rows, column = np.unique(pairs["doc"].to_numpy(), return_inverse=True)
            user = pairs["user"].rle_id().to_numpy()
            matrix = sparse.csr_array((np.bincount(user)[user] ** -0.5, (user, column)))  # every user counts alike
            _, strengths, directions = randomized_svd(matrix, min(max(self.ranks), *matrix.shape), random_state=0)
            vectors = np.zeros((1 + len(rows), max(self.ranks)), np.float32)
            vectors[1:, : len(strengths)] = directions.T * (strengths > 1e-8) * np.sqrt(len(rows))
            slots = np.zeros(len(self.corpus), np.int32)
            slots[rows] = np.arange(1, len(vectors))
            save_array(folder / "vectors.npy", vectors)
            save_array(folder / "slots.npy", slots)

        folder = cached_folder("affinity", [self._key, count, max(self.ranks)], write)
        return _Factors(*(np.asarray(np.load(folder / name, mmap_mode="r")) for name in ("vectors.npy", "slots.npy")))


@numba.njit(cache=True, fastmath={"reassoc"})
def _leading_products(vectors: np.ndarray, slots: np.ndarray, taste: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """[slots, ranks]: each vector's inner product with the taste, over so many first dimensions."""
    products = np.zeros((len(slots), len(ranks)))
    for entry, slot in enumerate(slots):
        if slot:
            for column, rank in enumerate(ranks):
                total = 0.0
                for dimension in range(rank):
                    total += vectors[slot, dimension] * taste[dimension]
                products[entry, column] = total
    return products

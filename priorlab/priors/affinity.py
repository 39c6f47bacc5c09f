"""p(d|u): how much a document resembles what this user liked before."""

import numpy as np
import polars as pl
import torch
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor, nn

from priorlab.core.context import Context, snapshot_times
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Evidence
from priorlab.priors.base import Prior
from priorlab.priors.events import cached_array
from priorlab.storage.digest import digest


class Affinity(Prior):
    """A user's history is folded into a truncated SVD of the positive interactions, at several ranks.

    Training weighs the ranks and learns k in n / (n + k), by which the prior grows with a history of n
    interactions. A user without one gets 0, which leaves the other priors.
    """

    uses_time = uses_user = True

    def __init__(self, ranks: tuple[PositiveInt, ...] = (4, 16, 64), snapshot_days: PositiveFloat = 90) -> None:
        super().__init__()
        self.ranks, self.snapshot_days = ranks, snapshot_days
        self.weights = nn.Parameter(torch.zeros(len(ranks)))
        self.log_tenth_k = nn.Parameter(torch.zeros(()))

    def bind(self, evidence: Evidence) -> None:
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
        likeness = np.zeros((len(rows), len(self.ranks)), np.float32)
        lengths = np.zeros(len(rows), np.float32)
        known = np.searchsorted(self._times, snapshot_times(context.times, self.snapshot_days))
        for request in context.stretches():
            history = self.evidence.history(context.users[request.start], context.times[request.start], liked=True)
            if len(history) and known[request.start]:
                factors = self._factors(int(known[request.start]))
                taste = factors[history].sum(0, dtype=float)
                documents = factors[rows[request]]
                for column, rank in enumerate(self.ranks):
                    direction = taste[:rank] / max(float(np.linalg.norm(taste[:rank])), 1e-9)
                    likeness[request, column] = np.arcsinh(np.einsum("dk,k->d", documents[:, :rank], direction))
                lengths[request] = len(history)
        return likeness, lengths

    def forward(self, *features: Tensor) -> Tensor:
        likeness, lengths = features
        return (likeness * self.weights).sum(-1) * lengths / (lengths + 10 * self.log_tenth_k.exp())

    def penalty(self) -> Tensor:
        return (self.weights.square().sum() + self.log_tenth_k.square()) / 2

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        return ~np.isin(rows, self._liked["doc"].to_numpy()), "have no user's interaction, and get 0"

    def describe(self, weight: float) -> str:
        return f"At half strength after {10 * self.log_tenth_k.exp().item():.0f} interactions."

    def _factors(self, count: int) -> np.ndarray:
        """[documents, rank] from the first `count` interactions, scaled to a mean square of 1."""

        def compute() -> np.ndarray:
            from sklearn.utils.extmath import randomized_svd

            pairs = self._liked.head(count).select("user", "doc").unique()
            rows, column = np.unique(pairs["doc"].to_numpy(), return_inverse=True)
            user = pairs["user"].rank("dense").to_numpy() - 1
            matrix = sparse.csr_array((np.bincount(user)[user] ** -0.5, (user, column)))  # every user counts alike
            _, strengths, directions = randomized_svd(matrix, min(max(self.ranks), *matrix.shape), random_state=0)
            factors = np.zeros((len(self.corpus), max(self.ranks)), np.float32)
            factors[rows, : len(strengths)] = directions.T * (strengths > 1e-8) * np.sqrt(len(rows))
            return factors

        return cached_array("affinity", [self._key, count, max(self.ranks)], compute)

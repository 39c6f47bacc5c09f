"""The position-based model's examination: how likely each rank is to be looked at, against the first."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from priorlab.core.table import Table

_KNOTS = (1, 2, 3, 4, 5, 7, 10, 14, 20, 30, 50, 100, 300, 1000, 10_000)
_BEND = 0.5  # the expected change, from one knot to the next, of the curve's slope in log-log
_SLOPE = 1.0  # and how far its first slope may lie from that of 1/rank
_IDENTIFIED_WITHIN = 0.2  # the standard error of log examination at the log's middle rank


@dataclass(frozen=True)
class Examination:
    """Piecewise linear in log rank and log probability."""

    basis: np.ndarray  # [ranks, segments]: how much of each segment lies above each rank
    slopes: np.ndarray
    covariance: np.ndarray  # of the slopes; 0 where the curve was not learned
    origin: str  # in words
    is_a_guess: bool = False

    @classmethod
    def given(cls, probabilities: list[float], depth: int) -> "Examination":
        """Past the last one given, it falls as 1/rank does."""
        ranks = np.arange(1, max(depth, len(probabilities)) + 1)
        logs = np.log(np.array(probabilities) / probabilities[0])
        logs = np.append(logs, logs[-1] - np.log(ranks[len(logs) :] / len(logs)))
        return cls(logs[:depth, None], np.ones(1), np.zeros((1, 1)), "given")

    @classmethod
    def default(cls, depth: int) -> "Examination":
        return replace(cls.given([1.0], depth), origin="the default, 1/rank", is_a_guess=True)

    @property
    def probabilities(self) -> np.ndarray:
        """By rank, from the first."""
        return np.exp(self.basis @ self.slopes)

    @property
    def errors(self) -> np.ndarray:
        """The standard error of each rank's log probability."""
        return np.sqrt(np.einsum("ks,st,kt->k", self.basis, self.covariance, self.basis))

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """0 below the deepest rank that the log shows."""
        return np.append(self.probabilities, 0)[np.minimum(ranks, len(self.basis) + 1) - 1]


def learn_examination(counts: pl.DataFrame, depth: int) -> Examination | None:
    """From each query and document that was shown at several ranks; None if those are too few to say.

    Given its clicks in all, they fall on its ranks in proportion to impressions times examination, whatever its
    relevance. So no relevance is estimated, and a pair that was shown only twice biases nothing.
    """
    pair = ["query", "doc"]
    moved = counts.filter((pl.col("position").n_unique().over(pair) > 1) & (pl.col("clicked").sum().over(pair) > 0))
    if not len(moved):
        return None
    pairs = moved.select(pl.struct(pair).rank("dense") - 1).to_series().to_numpy()
    places = (pairs, moved["position"].to_numpy() - 1)
    shown = sparse.csr_array((moved["shown"].to_numpy().astype(float), places), (pairs.max() + 1, depth))
    clicks = moved["clicked"].to_numpy()
    by_pair, by_rank = np.bincount(pairs, clicks), np.bincount(places[1], clicks, depth)

    basis = _basis(depth)
    slopes, covariance = _most_likely(shown, by_pair, by_rank, basis)
    learned = Examination(basis, slopes, covariance, f"learned from {len(by_pair):,} results that moved between ranks")
    impressions = np.bincount(counts["position"].to_numpy() - 1, counts["shown"].to_numpy()).cumsum()
    middle = max(1, int(np.searchsorted(impressions, impressions[-1] / 2)))
    return learned if learned.errors[middle] <= _IDENTIFIED_WITHIN else None


def _basis(depth: int) -> np.ndarray:
    knots = np.log([*(knot for knot in _KNOTS if knot < depth), depth])
    return (np.log(np.arange(1, depth + 1))[:, None] - knots[:-1]).clip(0, np.diff(knots))


def _most_likely(
    shown: sparse.csr_array, by_pair: np.ndarray, by_rank: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and their covariance, by Newton's method on a concave likelihood under a smoothness prior."""
    count = basis.shape[1]
    steps = np.diff(np.eye(count), axis=0)
    precision = steps.T @ steps / _BEND**2
    precision[0, 0] += 1 / _SLOPE**2
    slopes = np.full(count, -1.0)
    for _ in range(100):
        examination = np.exp(basis @ slopes)
        exposure = shown @ examination
        expected = examination * (shown.T @ (by_pair / exposure))  # clicks at each rank
        means = (shown @ (examination[:, None] * basis)) / exposure[:, None]
        information = basis.T @ (expected[:, None] * basis) - means.T @ (by_pair[:, None] * means) + precision
        step = np.linalg.solve(information, basis.T @ (by_rank - expected) - precision @ (slopes + 1))
        slopes = slopes + step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return slopes, np.linalg.inv(information)


class ExaminationTable(Table):
    """Examination by rank, which the report draws."""


def examination_table(examination: Examination) -> Table:
    probabilities, errors = examination.probabilities, examination.errors
    rows = []
    for rank in [rank for rank in range(1, len(probabilities) + 1) if rank <= 10 or rank % 10 == 0][:20]:
        row = {"rank": rank, "examination": float(probabilities[rank - 1])}
        if errors.any():
            row["± 95%"] = float(1.96 * probabilities[rank - 1] * errors[rank - 1])
        rows.append(row)
    return ExaminationTable("Examination, against the first rank", rows, [f"The curve is {examination.origin}."])

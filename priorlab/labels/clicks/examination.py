"""The position-based model's examination: how likely each rank is to be looked at, against the first."""

from dataclasses import dataclass

import numpy as np

from priorlab.core.table import Table

_KNOTS = (1, 2, 3, 4, 5, 7, 10, 14, 20, 30, 50, 100, 300, 1000, 10_000)
_BEND = 0.3  # the expected change, from one knot to the next, of the curve's slope in log-log
_SLOPE = 0.6  # and how far its first slope may lie from that of 1/rank
_IDENTIFIED_WITHIN, _JUDGED_AT = 0.3, 5  # the standard error of log examination, at this rank


@dataclass(frozen=True)
class Examination:
    """Piecewise linear in log rank and log probability."""

    basis: np.ndarray  # [ranks, segments]: how much of each segment lies above each rank
    slopes: np.ndarray
    covariance: np.ndarray  # of the slopes; 0 where the curve was not learned
    origin: str  # in words

    @classmethod
    def given(cls, probabilities: list[float], depth: int) -> "Examination":
        """Past the last one given, it falls as 1/rank does."""
        ranks = np.arange(1, max(depth, len(probabilities)) + 1)
        logs = np.log(np.array(probabilities) / probabilities[0])
        logs = np.append(logs, logs[-1] - np.log(ranks[len(logs) :] / len(logs)))
        return cls(logs[:depth, None], np.ones(1), np.zeros((1, 1)), "given")

    @classmethod
    def plausible(cls, depth: int) -> "Examination":
        """What is believed before a log is read: about 1/rank, and smooth."""
        basis = _basis(depth)
        steps = np.diff(np.eye(basis.shape[1]), axis=0)
        precision = steps.T @ steps / _BEND**2
        precision[0, 0] += 1 / _SLOPE**2
        return cls(basis, np.full(basis.shape[1], -1.0), np.linalg.inv(precision), "learned from the log")

    @property
    def is_a_guess(self) -> bool:
        """Whether the log leaves it open."""
        return bool(self.errors[min(_JUDGED_AT, len(self.basis)) - 1] > _IDENTIFIED_WITHIN)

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


def _basis(depth: int) -> np.ndarray:
    knots = np.log([*(knot for knot in _KNOTS if knot < depth), depth])
    return (np.log(np.arange(1, depth + 1))[:, None] - knots[:-1]).clip(0, np.diff(knots))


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

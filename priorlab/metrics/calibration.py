"""How well probabilities match what happened."""

import numpy as np

BINS = 10


def log_loss(probabilities: np.ndarray, relevant: np.ndarray) -> float:
    return float(-np.log(np.where(relevant, probabilities, 1 - probabilities).clip(1e-12)).mean())


def brier(probabilities: np.ndarray, relevant: np.ndarray) -> float:
    return float(np.square(probabilities - relevant).mean())


def reliability(probabilities: np.ndarray, relevant: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of ten equal-width bins that holds any: the count, the mean probability and the relevant share."""
    bins = (probabilities * BINS).astype(int).clip(max=BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    return (
        counts[used],
        np.bincount(bins, probabilities)[used] / counts[used],
        np.bincount(bins, relevant)[used] / counts[used],
    )


def expected_calibration_error(probabilities: np.ndarray, relevant: np.ndarray) -> float:
    counts, predicted, observed = reliability(probabilities, relevant)
    return float(np.average(np.abs(predicted - observed), weights=counts))

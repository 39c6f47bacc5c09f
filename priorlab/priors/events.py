"""Sums over a document's links or interactions from strictly before a time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from priorlab.core.context import DAY
from priorlab.storage.arrays import save_array
from priorlab.storage.cache import cached_folder

_UNDATED = np.finfo(float).max


class Events:
    """Running totals in time order, so that a later event cannot touch an earlier sum, even by rounding."""

    def __init__(
        self, count: int, rows: np.ndarray, times: np.ndarray, values: np.ndarray, half_lives: tuple[float, ...] = ()
    ) -> None:
        by_time = np.lexsort((times, rows))
        self.times = times[by_time].astype(float)
        self.starts = np.searchsorted(rows[by_time], np.arange(count + 1))
        self.rates = np.array([0.0, *(np.log(2) / (days * DAY) for days in half_lives)])
        self.totals = _accumulate(self.starts, self.times, values[by_time].astype(float), self.rates)

    def before(self, rows: np.ndarray, times: np.ndarray, now: float) -> np.ndarray:
        """[rows, 1 + half-lives]: the plain sum, then the decayed ones. Undated events count in the first only."""
        if not len(self.times):
            return np.zeros((len(rows), len(self.rates)), np.float32)
        return _sums(self.starts, self.times, self.totals, self.rates, rows.astype(np.int64), np.array(times), now)

    def extremes(self, rows: np.ndarray, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest of `before` from `start` to `end`. Between events, a sum only decays."""
        ends = [self.before(rows, np.full(len(rows), time), end) for time in (start, end)]
        lowest, highest = np.minimum(*ends), np.maximum(*ends)
        _widen(self.starts, self.times, self.totals, self.rates, rows.astype(np.int64), (start, end), lowest, highest)
        return lowest, highest


def cached_array(kind: str, key: Any, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """A snapshot's result, mapped from disk: a long history has too many to hold."""

    def write(folder: Path) -> None:
        save_array(folder / "array.npy", compute())

    return np.load(cached_folder(kind, key, write) / "array.npy", mmap_mode="r")


@numba.njit(cache=True)
def _accumulate(starts: np.ndarray, times: np.ndarray, values: np.ndarray, rates: np.ndarray) -> np.ndarray:
    totals = np.empty((len(times), len(rates)))
    for row in range(len(starts) - 1):
        for event in range(starts[row], starts[row + 1]):
            for kind, rate in enumerate(rates):
                totals[event, kind] = values[event]
                if event > starts[row]:
                    decay = np.exp(-rate * (times[event] - times[event - 1]))
                    totals[event, kind] += totals[event - 1, kind] * decay
    return totals


@numba.njit(cache=True)
def _sums(
    starts: np.ndarray,
    times: np.ndarray,
    totals: np.ndarray,
    rates: np.ndarray,
    rows: np.ndarray,
    at: np.ndarray,
    now: float,
) -> np.ndarray:
    sums = np.zeros((len(rows), len(rates)), np.float32)
    for entry, row in enumerate(rows):
        start, row_times = starts[row], times[starts[row] : starts[row + 1]]
        seen = np.searchsorted(row_times, at[entry])
        if seen:
            sums[entry, 0] = totals[start + seen - 1, 0]
            dated = seen if row_times[seen - 1] < _UNDATED else np.searchsorted(row_times, _UNDATED)
            if dated:
                age = max(0.0, (now if np.isinf(at[entry]) else at[entry]) - row_times[dated - 1])
                for kind in range(1, len(rates)):
                    sums[entry, kind] = totals[start + dated - 1, kind] * np.exp(-rates[kind] * age)
    return sums


@numba.njit(cache=True)
def _widen(
    starts: np.ndarray,
    times: np.ndarray,
    totals: np.ndarray,
    rates: np.ndarray,
    rows: np.ndarray,
    window: tuple[float, float],
    lowest: np.ndarray,
    highest: np.ndarray,
) -> None:
    """By the sums just before and just after each event of the window."""
    for entry, row in enumerate(rows):
        start, row_times = starts[row], times[starts[row] : starts[row + 1]]
        for event in range(
            start + np.searchsorted(row_times, window[0]), start + np.searchsorted(row_times, window[1])
        ):
            for kind, rate in enumerate(rates):
                before = 0.0
                if event > start:
                    before = totals[event - 1, kind] * np.exp(-rate * (times[event] - times[event - 1]))
                lowest[entry, kind] = min(lowest[entry, kind], before, totals[event, kind])
                highest[entry, kind] = max(highest[entry, kind], before, totals[event, kind])

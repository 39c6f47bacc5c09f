"""All that a prior may know about a request."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np

DAY = 86_400.0


@dataclass(frozen=True)
class Context:
    """When each request is made and by whom. Only a prior that sets `uses_intent` is given `intents`."""

    times: np.ndarray  # [queries] seconds since 1970 UTC; +inf for a request without a time
    users: np.ndarray  # [queries] of str; "" for nobody in particular
    intents: np.ndarray | None = None  # [queries] of str: each query's words, sorted, with a space between
    is_training: bool = False  # whether these requests' own labels trained the priors
    places: np.ndarray | None = None  # [queries], by which `OutOfFold` knows each request. No prior sees it.

    @classmethod
    def single(cls, time: float = np.inf, user: str = "") -> "Context":
        """The context of one request."""
        return cls(np.array([time], float), np.array([user], object))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: slice | np.ndarray) -> "Context":
        intents = None if self.intents is None else self.intents[index]
        places = None if self.places is None else self.places[index]
        return Context(self.times[index], self.users[index], intents, self.is_training, places)

    def without_intents(self) -> "Context":
        return Context(self.times, self.users)

    def stretches(self) -> list[slice]:
        """Stretches of consecutive entries with one time, user and intent."""
        differs = (self.times[1:] != self.times[:-1]) | (self.users[1:] != self.users[:-1])
        if self.intents is not None:
            differs |= self.intents[1:] != self.intents[:-1]
        changes = np.flatnonzero(differs) + 1
        return [slice(start, stop) for start, stop in pairwise([0, *changes, len(self)]) if stop > start]

    def repeated(self, count: int) -> "Context":
        """The first entry, `count` times over, at no cost in memory."""
        times, users = np.broadcast_to(self.times[:1], count), np.broadcast_to(self.users[:1], count)
        intents = None if self.intents is None else np.broadcast_to(self.intents[:1], count)
        return replace(self, times=times, users=users, intents=intents, places=None)


def snapshot_times(times: np.ndarray, every_days: float) -> np.ndarray:
    """The latest date of a fixed calendar at or before each time. +inf stays."""
    period = every_days * DAY
    return np.floor(times / period) * period


def iso(seconds: float) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    return moment.isoformat().replace("+00:00", "Z")


def duration(seconds: float) -> str:
    units = (("years", 365.25 * DAY), ("days", DAY), ("hours", 3600.0))
    unit, size = next((entry for entry in units if seconds >= 2 * entry[1]), ("minutes", 60.0))
    return f"{seconds / size:.0f} {unit}"

"""One request's hits and moments, as an application may hold them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, TypeVar

import numpy as np

from priorlab.core.errors import PriorlabError

Id = TypeVar("Id")
Time = float | str | date | np.datetime64 | None
Hits = Iterable[tuple[Id, float]] | Iterable[tuple[Id, float, Time]] | Mapping[Id, float]
_LATEST = 1e11  # seconds: the year 5138, and milliseconds since 1973


@dataclass(frozen=True)
class ReadHits:
    ids: tuple[Any, ...]  # as they were given
    names: np.ndarray  # as text
    scores: np.ndarray
    dates: np.ndarray | None  # NaN for a hit that brings none

    @classmethod
    def of(cls, hits: Hits[Any]) -> "ReadHits":
        listed: list[Any] = list(hits.items() if isinstance(hits, Mapping) else hits)
        if not listed:
            return cls((), np.zeros(0, str), np.zeros(0), None)
        try:
            ids, given, dates = _columns(listed)
            scores = np.array(given, float)
        except (TypeError, ValueError):
            raise PriorlabError(
                f"each hit must be a pair of an id and a score, with a date or not; the first is {listed[0]!r:.80}"
            ) from None
        if not np.isfinite(scores).all():
            raise PriorlabError(f"the score of {ids[np.isfinite(scores).argmin()]!r} is not a finite number")
        return cls(ids, _names(ids), scores, np.array([seconds(moment, np.nan) for moment in dates]) if dates else None)


def seconds(time: Time, default: float) -> float:
    """Since 1970."""
    if time is None or time != time:  # which NaT is not
        return default
    if isinstance(time, np.datetime64):
        return float((time - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if isinstance(time, str | date):
        try:
            moment = time if isinstance(time, datetime) else datetime.fromisoformat(str(time))
        except ValueError:
            raise PriorlabError(f"the time '{time}' is not in ISO form, such as 2024-05-01T10:00:00Z") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not math.fabs(time) < _LATEST:
        raise PriorlabError(f"the time {time} is not in seconds since 1970; is it in milliseconds?")
    return time


def _columns(hits: list[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...], tuple[Time, ...]]:
    if isinstance(hits[0], str | bytes | Mapping):  # which would come apart into a pair too
        raise TypeError
    try:
        ids, scores = zip(*hits, strict=True)
    except ValueError:
        ids, scores, dates = zip(*((*hit, None) if len(hit) == 2 else hit for hit in hits), strict=True)
        return ids, scores, dates
    return ids, scores, ()


def _names(ids: tuple[Any, ...]) -> np.ndarray:
    """A table's column of whole numbers turns into floats once it has a gap, or sits beside the scores."""
    if isinstance(ids[0], float | np.floating):
        return np.array([int(number) if float(number).is_integer() else number for number in ids], str)
    return np.array(ids, str)
